// Runs models in onnxruntime-web's WebAssembly, under Node.js. It answers as serve.py does.
const fs = require("fs");
const path = require("path");
const readline = require("readline");

const ARRAYS = {
  bool: Uint8Array, float16: Uint16Array, float32: Float32Array, float64: Float64Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
};

async function main() {
  const ort = require(require.resolve("onnxruntime-web", { paths: [process.cwd()] }));
  ort.env.wasm.numThreads = 1;
  const reply = (message) => process.stdout.write(JSON.stringify(message) + "\n");
  const bytes = (text) => new Uint8Array(Buffer.from(text, "base64")).buffer;
  const text = (data) => Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64");
  const decoded = ({ type, dims, data }) =>
    new ort.Tensor(type, type === "string" ? data : new ARRAYS[type](bytes(data)), dims);
  const encoded = ({ type, dims, data }) => ({ type, dims, data: type === "string" ? data : text(data) });

  reply({ version: ort.env.versions.web });
  let serial, session;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    try {
      if (request.serial !== serial) {
        await session?.release();
        serial = session = undefined;
        const externalData = request.weights.map((name) => (
          { path: name, data: fs.readFileSync(path.join(path.dirname(request.path), name)) }));
        const options = { executionProviders: ["wasm"], externalData };
        session = await ort.InferenceSession.create(fs.readFileSync(request.path), options);
        serial = request.serial;
      }
      const inputs = Object.fromEntries(Object.entries(request.inputs).map(([name, x]) => [name, decoded(x)]));
      const started = performance.now();
      const results = await session.run(inputs);
      const seconds = (performance.now() - started) / 1000;
      reply({ outputs: request.outputs.map((name) => encoded(results[name])), seconds });
    } catch (error) {
      reply({ error: String(error) });
    }
  }
}

main().catch((error) => {
  console.error(String(error).split("\n")[0]);
  process.exit(1);
});
