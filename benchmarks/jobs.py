"""What `wide.py` times: for each input, the commands and functions that read it, with the baseline tools' commands."""

from typing import NamedTuple


class Job(NamedTuple):
    """A command or a Python statement to time."""

    code: str
    """The arguments of `genokern`, or a statement that can use the names in the namespace of `time_statement.py`."""
    baseline: str = ""
    """The shell command of a baseline tool. The part before `;;` prepares its input, and is not timed."""
    setup: str = ""
    """Python code that runs before the statement, and is not timed."""

    @property
    def is_python(self) -> bool:
        """Whether `code` is a Python statement."""
        return "(" in self.code


class Dataset(NamedTuple):
    """An input, with the jobs that read it."""

    name: str
    writer_name: str
    """The name of a function in `inputs.py`."""
    shape: dict
    """The keyword arguments of that function."""
    jobs: list[Job]


PLINK = "plink1.9 --bfile s --fast-epistasis boost --threads $CORES --out baseline"
FIUNCHO = "plink1.9 --bfile s --recode transpose --out s ;; fiuncho -o 3 -t $CORES -n 1000 s.tped s.tfam baseline"
BCFTOOLS = "bcftools mpileup -Ou -f a.fa {} | bcftools call -mv -Oz -o baseline"
KMC = "kmc -k31 -m4 -t$CORES -cs65535 -okff {} baseline ."
COBS_BUILD = "find genomes -name '*.cobs_cache' -delete ;; cobs {0}-construct -T $CORES -C genomes baseline.cobs_{0}"
COBS_QUERY = "cobs query -T $CORES -i i.cobs_{} -f queries.fa {} > baseline"


def list_result_jobs(call: str, *method_calls: str) -> list[Job]:
    """Return jobs for the expression `call`, and for `method_calls`, `to_frame` and `plot` on its result."""
    method_calls = (*method_calls, "to_frame()", "plot().savefig('out.png')")
    return [Job(call), *(Job(f"result.{method_call}", setup=f"result = {call}") for method_call in method_calls)]


def list_studies(
    subcommand: str, order: int, baseline: str, variant_counts: dict[int, int], extra_jobs: list[Job]
) -> list[Dataset]:
    """Return the studies for `epistasis subcommand`. `variant_counts` are by sample count.

    Only the study with the default shape has `extra_jobs`.
    """
    default_shape = {"order": order, "samples": 5000, "variants": variant_counts[5000]}
    job = Job(f"epistasis {subcommand} s", baseline)
    other_shapes = {
        "200 samples": {"samples": 200, "variants": variant_counts[200]},
        "200,000 samples": {"samples": 200_000, "variants": variant_counts[200_000]},
        "rare alleles": {"maf": (0.001, 0.02)},
        "20% missing": {"missing": 0.2},
    }
    return [
        Dataset("5,000 samples", "write_study", default_shape, [job, *extra_jobs]),
        *(Dataset(name, "write_study", default_shape | shape, [job]) for name, shape in other_shapes.items()),
    ]


def create_count_job(files: str, baseline_files: str = "", flags: str = "", baseline_flags: str = "") -> Job:
    """Return the job that counts `files` with `flags`. KMC gets `baseline_files` if it names them differently."""
    return Job(f"kmers count {files} {flags}", KMC.format(f"{baseline_flags} {baseline_files or files}"))


def create_query_job(index_kind: str, flags: str = "") -> Job:
    """Return the job that queries the index of `index_kind`, classic or compact, with `flags`."""
    return Job(f"search query i.cobs_{index_kind} queries.fa {flags}", COBS_QUERY.format(index_kind, flags))


INDEX_JOBS = [
    Job(f"search index genomes -o out.cobs_{index_kind}", COBS_BUILD.format(index_kind))
    for index_kind in ("classic", "compact")
]
BICLUSTER_JOB = Job("bicluster m.tsv", "qubic -i m.tsv")
CALL_JOB = Job("call a.bam -R a.fa -o out.vcf.gz", BCFTOOLS.format("a.bam"))
PAIRHMM_JOB = Job("pairhmm b.in")
SOMATIC_JOB = Job("kmers somatic --normal r.normal.fq --tumor r.tumor.fq")
REGIONS_SETUP = "regions = read_regions('b.in', has_gap_qualities=False)"
KMERS_SETUP = "kmers = genokern.kmers.load('r.kff').kmers"
SUITES = {
    "pairs": list_studies(
        "pairs",
        2,
        PLINK,
        {5000: 10_000, 200: 15_000, 200_000: 1200},
        [
            Job("epistasis pairs s --p-value 0.02", f"{PLINK} --epi1 0.02"),
            Job("epistasis pairs s --p-value 1 --top 1000"),
            Job("epistasis pairs s --p-value 1e-5 --covar s.cov"),
            Job("epistasis pairs s --permutations 4"),
            *list_result_jobs(
                "genokern.epistasis.pairs('s', p_value=0.001, **options)", "summary().to_frame()", "plot_table()"
            ),
            Job("genokern.epistasis.pairs(calls, calls[:, 0] > 0, **options)", setup="calls = generate_genotypes('s')"),
        ],
    ),
    "triples": list_studies(
        "triples",
        3,
        FIUNCHO,
        {5000: 600, 200: 600, 200_000: 120},
        [Job("epistasis triples s --top 1000000"), *list_result_jobs("genokern.epistasis.triples('s', **options)")],
    ),
    "convert": [
        Dataset(
            "text",
            "write_text_study",
            {"samples": 2000, "variants": 10_000},
            [
                Job("epistasis convert v.vcf.gz", "plink1.9 --vcf v.vcf.gz --make-bed --out baseline"),
                Job("epistasis convert t.tped", "plink1.9 --tfile t --make-bed --out baseline"),
                Job("genokern.epistasis.convert('t.tped', 'out')"),
            ],
        )
    ],
    "pairhmm": [
        Dataset(
            "150 x 300",
            "write_batches",
            {"regions": 300},
            [
                PAIRHMM_JOB,
                Job("pairhmm b.in.gz -o out.gz"),
                *list_result_jobs("genokern.pairhmm.likelihoods('b.in', **options)"),
                Job("list(genokern.pairhmm.stream('b.in', **options))"),
                Job("genokern.pairhmm.pack(regions)", setup=REGIONS_SETUP),
                Job("genokern.pairhmm.likelihoods(regions, **options)", setup=REGIONS_SETUP),
            ],
        ),
        Dataset("single pairs", "write_batches", {"regions": 20_000, "reads": 1, "haplotypes": 1}, [PAIRHMM_JOB]),
        Dataset(
            "long reads",
            "write_batches",
            {"regions": 8, "reads": 8, "haplotypes": 2, "read_length": 5000, "haplotype_length": 6000},
            [PAIRHMM_JOB],
        ),
    ],
    "call": [
        Dataset(
            "30x",
            "write_alignments",
            {"length": 1_000_000},
            [
                CALL_JOB,
                Job("call a.cram -R a.fa", BCFTOOLS.format("a.cram")),
                Job("call a.bam -R a.fa -L a.bed", BCFTOOLS.format("-T a.bed a.bam")),
                *list_result_jobs("genokern.calling.call('a.bam', 'a.fa', **options)"),
                Job("list(genokern.calling.stream('a.bam', 'a.fa', **options))"),
            ],
        ),
        Dataset("500x", "write_alignments", {"length": 50_000, "depth": 500}, [CALL_JOB]),
        Dataset("2% errors", "write_alignments", {"length": 500_000, "error_rate": 0.02}, [CALL_JOB]),
    ],
    "kmers": [
        Dataset(
            "short reads",
            "write_reads",
            {"genome": 3_000_000},
            [
                create_count_job("r.normal.fq"),
                create_count_job("r.normal.fq.gz"),
                create_count_job("r.normal.fq", flags="--min-count 1", baseline_flags="-ci1"),
                *(create_count_job("r.normal.fq", flags=f"-k {k}", baseline_flags=f"-k{k}") for k in (7, 11, 13, 15)),
                Job("kmers dump r.kff", "kmc_tools -t$CORES transform r.kff dump baseline"),
                Job("kmers dump r.kff -o out.gz"),
                Job("kmers histogram r.kff", "kmc_tools -t$CORES transform r.kff histogram baseline"),
                Job("kmers query r.kff r.txt"),
                Job("kmers query r.kff r.genome.fa"),
                Job("genokern.kmers.count('r.normal.fq', **options).counts"),
                *list_result_jobs("genokern.kmers.load('r.kff')", "kmers.max()", "write('out')"),
                Job("genokern.kmers.kmers_of(text, 31)", setup="text = open('r.genome.fa').read().replace('\\n', '')"),
                Job("genokern.kmers.decode(kmers, 31)", setup=KMERS_SETUP),
                Job(
                    "genokern.kmers.encode(texts, 31)", setup=f"{KMERS_SETUP}; texts = genokern.kmers.decode(kmers, 31)"
                ),
            ],
        ),
        Dataset(
            "long reads",
            "write_reads",
            {"genome": 2_000_000, "read_length": 30_000, "error_rate": 0.03},
            [create_count_job("r.normal.fq"), create_count_job("r.normal.fq.gz")],
        ),
        Dataset(
            "many small files",
            "write_reads",
            {"genome": 300_000, "file_count": 2000},
            [create_count_job("parts.list", "@parts.list")],
        ),
    ],
    "somatic": [
        Dataset(
            "a variant in 50 kb",
            "write_tumor_pair",
            {"genome": 1_000_000, "variant_spacing": 50_000},
            [SOMATIC_JOB, *list_result_jobs("genokern.kmers.somatic('r.normal.fq', 'r.tumor.fq', **options)")],
        ),
        Dataset("a variant in 2 kb", "write_tumor_pair", {"genome": 1_000_000, "variant_spacing": 2000}, [SOMATIC_JOB]),
    ],
    "search": [
        Dataset(
            "genomes",
            "write_genomes",
            {"documents": 300, "length": 200_000, "queries": 20_000, "species": 10},
            [
                *INDEX_JOBS,
                create_query_job("classic"),
                create_query_job("compact"),
                create_query_job("classic", "-t 0"),
                Job("search query i.cobs_classic queries.fa --method filter"),
                Job("search add i.cobs_compact new -o out.cobs_compact"),
                Job("search info i.cobs_compact --documents"),
                Job("genokern.search.build('genomes', 'out.cobs_classic', **options)"),
                Job("genokern.search.add('i.cobs_compact', 'new', output='out.cobs_compact', **options)"),
                *list_result_jobs("genokern.search.Index('i.cobs_classic', **options).query('queries.fa')"),
            ],
        ),
        Dataset(
            "many small files",
            "write_genomes",
            {"documents": 5000, "length": 3000, "queries": 2000},
            [*INDEX_JOBS, create_query_job("compact")],
        ),
        Dataset(
            "small gzip files",
            "write_genomes",
            {"documents": 2000, "length": 20_000, "queries": 1, "is_compressed": True},
            INDEX_JOBS[:1],
        ),
    ],
    "bicluster": [
        Dataset(
            "500 conditions",
            "write_matrix",
            {"genes": 10_000, "conditions": 500},
            [
                BICLUSTER_JOB,
                Job("bicluster m.tsv.gz --symbols out.chars --network out.graphml"),
                Job("bicluster m.tsv --expand m.blocks"),
                *list_result_jobs("genokern.bicluster.find('m.tsv', **options)", "network()"),
                Job("genokern.bicluster.expand('m.tsv', 'm.blocks', **options)"),
                Job("genokern.bicluster.Qubic(**options).fit(values)", setup="values = read_table('m.tsv')"),
            ],
        ),
        Dataset("24 conditions", "write_matrix", {"genes": 3000, "conditions": 24}, [BICLUSTER_JOB]),
        Dataset("10,000 conditions", "write_matrix", {"genes": 1000, "conditions": 10_000}, [BICLUSTER_JOB]),
    ],
    "others": [
        Dataset(
            "no input",
            "write_report",
            {},
            [
                *map(Job, ("--help", "devices", "report run.json", "demo out")),
                *(
                    Job(f"simulate {engine} simulated-{engine}")
                    for engine in ("epistasis", "pairhmm", "calling", "kmers", "search", "bicluster")
                ),
            ],
        )
    ],
}
