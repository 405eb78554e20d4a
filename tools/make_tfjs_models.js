// Writes tests/keras/javascript.json: models made and run by TensorFlow.js, where it differs from Keras.
// Run it from the project's root, with @tensorflow/tfjs 4.22.
const fs = require('fs');
const tf = require('@tensorflow/tfjs');

const L = tf.layers;
const tokens = tf.tensor([[1, 2, 0, 0], [0, 3, 0, 4]]);
const image = tf.randomNormal([1, 5, 4, 2], 0, 1, 'float32', 1);
const embedding = () => L.embedding({inputDim: 5, outputDim: 2, maskZero: true});
const rnn = (returnSequences) => L.simpleRNN({units: 2, returnSequences});

const MODELS = {
  average: [tokens, embedding(), L.globalAveragePooling1d({})],
  mask_past_a_convolution: [tokens, embedding(), L.conv1d({filters: 2, kernelSize: 1}), rnn(true)],
  mask_past_the_last_step: [tokens, embedding(), rnn(false), L.repeatVector({n: 4}), rnn(true)],
  bidirectional: [tokens, embedding(), L.bidirectional({layer: rnn(true)})],
  depthwise: [image, L.depthwiseConv2d({kernelSize: 2, dilationRate: 2, padding: 'same'})],
  bilinear: [image, L.upSampling2d({interpolation: 'bilinear'}), L.activation({activation: 'gelu_new'})],
};

async function record([x, ...layers]) {
  const model = tf.sequential({layers: [L.inputLayer({inputShape: x.shape.slice(1)}), ...layers]});
  model.setWeights(model.weights.map((w, seed) => tf.randomNormal(w.shape, 0, 1, 'float32', seed + 1)));
  const {modelTopology, weightSpecs, weightData} = await model.save(tf.io.withSaveHandler(async (all) => all));
  const weights = Array.from(new Float32Array(weightData ?? []));
  return {modelTopology, weightSpecs, weights, x: x.arraySync(), y: model.predict(x).arraySync()};
}

(async () => {
  const lines = [];
  for (const [name, parts] of Object.entries(MODELS)) {
    lines.push(`"${name}": ${JSON.stringify(await record(parts))}`);
  }
  fs.writeFileSync('tests/keras/javascript.json', `{\n${lines.join(',\n')}\n}\n`);
})();
