// Runs a TensorFlow.js model on the CPU. It reads one request as JSON, and writes one reply.
const fs = require("fs");
const path = require("path");

const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };
console.log = console.warn = () => {};

function received(tf, { dtype, shape, data }) {
  if (dtype === "string") return tf.tensor(data, shape, dtype);
  return tf.tensor(new ARRAYS[dtype](new Uint8Array(Buffer.from(data, "base64")).buffer), shape, dtype);
}

function sent(tensor) {
  const { dtype, shape } = tensor, values = tensor.dataSync();
  if (dtype === "string") return { dtype, shape, data: values };
  return { dtype, shape, data: Buffer.from(ARRAYS[dtype].from(values).buffer).toString("base64") };
}

// Reads from disk alone, where the usual handler would fetch.
function handler(file) {
  const stored = JSON.parse(fs.readFileSync(file, "utf8").trim());
  const groups = stored.weightsManifest || [];
  const shards = groups.flatMap((group) => group.paths.map((x) => fs.readFileSync(path.join(path.dirname(file), x))));
  const weightData = new Uint8Array(Buffer.concat(shards)).buffer;
  return { load: async () => ({ ...stored, weightSpecs: groups.flatMap((group) => group.weights), weightData }) };
}

async function graphModel(tf, request) {
  const model = await tf.loadGraphModel(handler(request.path));
  const bare = (name) => name.replace(/:0$/, "");
  const shown = request.tensors.filter((name) => name.replace(/:\d+$/, "") in model.executor.graph.nodes);
  return async (inputs) => {
    const fed = Object.fromEntries(Object.entries(inputs).map(([name, x]) => [bare(name), x]));
    const values = [await model.executeAsync(fed, shown.map(bare))].flat();
    return shown.map((name, k) => [name, values[k]]);
  };
}

async function layersModel(tf, request) {
  const model = await tf.loadLayersModel(handler(request.path));
  const symbols = new Map(request.outputs.map((name, k) => [name, model.outputs[k]]));
  for (const layer of model.layers.filter((x) => x.inboundNodes.length === 1 && !x.layers)) {
    [layer.output].flat().forEach((symbol, k) => symbols.set(k ? `${layer.name}:${k}` : layer.name, symbol));
  }
  const shown = request.tensors.filter((name) => symbols.has(name));
  const showing = tf.model({ inputs: model.inputs, outputs: shown.map((name) => symbols.get(name)) });
  if (Object.keys(request.calls[0]).length !== model.inputs.length) throw new Error("it cannot be fed in the middle");
  return async (inputs) => {
    const values = [showing.predict(Object.values(inputs))].flat();
    return shown.map((name, k) => [name, values[k]]);
  };
}

async function answer(request) {
  let stage = "import";
  try {
    const tf = require(require.resolve("@tensorflow/tfjs", { paths: [process.cwd(), __dirname] }));
    await tf.setBackend("cpu");
    // In a loop it would dispose of tensors that it has yet to read.
    tf.env().set("KEEP_INTERMEDIATE_TENSORS", true);
    stage = "load";
    const run = await (request.kind === "graph" ? graphModel : layersModel)(tf, request);
    stage = "run";
    const calls = [];
    for (const call of request.calls) {
      const inputs = Object.fromEntries(Object.entries(call).map(([name, x]) => [name, received(tf, x)]));
      calls.push(Object.fromEntries((await run(inputs)).map(([name, y]) => [name, sent(y)])));
    }
    return { framework: `TensorFlow.js ${tf.version_core}`, calls };
  } catch (error) {
    return { stage, error: String(error.message) };
  }
}

answer(JSON.parse(fs.readFileSync(0, "utf8"))).then((reply) => process.stdout.write(JSON.stringify(reply)));
