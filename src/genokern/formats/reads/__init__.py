"""FASTA, FASTQ, SAM, BAM and CRAM files, read sequentially in blocks."""
