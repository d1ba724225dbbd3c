// Usage: node serve.js NAME
// Starts an emulator on a free loopback port, prints the port, and exits when standard input closes.
const net = require("node:net");
const path = require("node:path");

const HOST = "127.0.0.1";

function announce() {
  console.log(`port ${this.address().port}`);
}

const emulators = {
  dynalite() {
    require("dynalite")({ createTableMs: 0, deleteTableMs: 0, updateTableMs: 0 }).listen(0, HOST, announce);
  },

  kinesalite() {
    const options = { createStreamMs: 0, deleteStreamMs: 0, updateStreamMs: 0, shardLimit: 100000 };
    require("kinesalite")(options).listen(0, HOST, announce);
  },

  "kinesis-mock"() {
    // It has no setting for its address, so the two ports below only tell its servers apart.
    const [plainPort, tlsPort] = [4568, 4567];
    const listen = net.Server.prototype.listen;
    net.Server.prototype.listen = function (...args) {
      if (Number(args[0].port ?? args[0]) === plainPort) this.once("listening", announce);
      return listen.call(this, 0, HOST, ...args.filter((arg) => typeof arg === "function"));
    };

    const home = path.join(__dirname, "node_modules", "kinesis-local");
    Object.assign(process.env, {
      KINESIS_MOCK_PLAIN_PORT: plainPort,
      KINESIS_MOCK_TLS_PORT: tlsPort,
      KINESIS_MOCK_CERT_PATH: path.join(home, "server.json"),
      LOG_LEVEL: "ERROR",
      SHARD_LIMIT: 100000,
    });
    for (const step of ["CREATE_STREAM", "DELETE_STREAM", "SPLIT_SHARD", "MERGE_SHARDS", "REGISTER_STREAM_CONSUMER"]) {
      process.env[`${step}_DURATION`] = "10ms";
    }
    require(path.join(home, "main.js"));
  },
};

process.stdin.on("end", () => process.exit()).resume();
emulators[process.argv[2]]();
