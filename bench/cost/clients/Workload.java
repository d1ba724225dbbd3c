import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;

/** What the benchmark asks of a client written in Java, and how the client says what it has done. */
final class Workload {
    private final JsonNode settings = new ObjectMapper().readTree(System.getenv("WORKLOAD"));
    private final PrintStream progress = new PrintStream(new FileOutputStream(get("progress"), true));

    Workload() throws IOException {}

    String get(String name) {
        return settings.get(name).asText();
    }

    void done(int records) {
        progress.print(records + "\n");
    }
}
