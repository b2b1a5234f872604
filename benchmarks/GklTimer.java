// Times Intel's GKL on a file of batches, for pairhmm.py. Prints the seconds inside its calls, as the best of three runs.
import com.intel.gkl.pairhmm.IntelPairHmm;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Iterator;
import org.broadinstitute.gatk.nativebindings.pairhmm.*;

public class GklTimer {
    static final int PHRED_OFFSET = 33;
    static final int RUN_COUNT = 3;

    /** Returns the Phred qualities that the FASTQ characters in {@code text} encode. */
    static byte[] decodeQualities(String text) {
        byte[] qualities = text.getBytes();
        for (int index = 0; index < qualities.length; index++) {
            qualities[index] -= PHRED_OFFSET;
        }
        return qualities;
    }

    /** Returns the read in {@code line}, which has its bases and its four quality strings. */
    static ReadDataHolder parseRead(String line) {
        String[] fields = line.split(" ");
        var read = new ReadDataHolder();
        read.readBases = fields[0].getBytes();
        read.readQuals = decodeQualities(fields[1]);
        read.insertionGOP = decodeQualities(fields[2]);
        read.deletionGOP = decodeQualities(fields[3]);
        read.overallGCP = decodeQualities(fields[4]);
        return read;
    }

    /** Returns the seconds that {@code gkl} takes for the batches in {@code lines}, excluding their parsing. */
    static double timeBatches(IntelPairHmm gkl, Iterator<String> lines) {
        long nanoseconds = 0;
        while (lines.hasNext()) {
            String[] counts = lines.next().split(" ");
            var reads = new ReadDataHolder[Integer.parseInt(counts[0])];
            var haplotypes = new HaplotypeDataHolder[Integer.parseInt(counts[1])];
            for (int index = 0; index < reads.length; index++) {
                reads[index] = parseRead(lines.next());
            }
            for (int index = 0; index < haplotypes.length; index++) {
                haplotypes[index] = new HaplotypeDataHolder();
                haplotypes[index].haplotypeBases = lines.next().getBytes();
            }
            long startTime = System.nanoTime();
            gkl.computeLikelihoods(reads, haplotypes, new double[reads.length * haplotypes.length]);
            nanoseconds += System.nanoTime() - startTime;
        }
        return nanoseconds / 1e9;
    }

    public static void main(String[] arguments) throws Exception {
        var gkl = new IntelPairHmm();
        if (!gkl.load(null)) {
            throw new IllegalStateException("GKL's native library cannot be loaded on this machine");
        }
        var options = new PairHMMNativeArguments();
        options.maxNumberOfThreads = 1;
        gkl.initialize(options);
        var lines = Files.readAllLines(Path.of(arguments[0]));
        double minSeconds = Double.MAX_VALUE;
        for (int runIndex = 0; runIndex < RUN_COUNT; runIndex++) {
            minSeconds = Math.min(minSeconds, timeBatches(gkl, lines.iterator()));
        }
        System.err.println("seconds: " + minSeconds);
    }
}
