"""Variables that a call assigns, and lookup tables."""

import numpy as np
import pytest

from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.tensorflow import TENSORFLOW, check, export, raw, session, texts, tf, v1

KINDS = ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"]
RUNS = [{"x": floats(2, 3, low=1, seed=seed)} for seed in range(3)]


def test_a_signature_that_assigns_variables(tmp_path):
    def make():
        root = tf.Module()
        root.total, root.count = tf.Variable(floats(4, 3), name="total"), tf.Variable(0, name="count")
        root.scale = tf.Variable(2.0)

        def serve(x):
            before = root.total.read_value()
            for kind in KINDS:
                getattr(raw, f"ResourceScatter{kind}")(resource=root.total.handle, indices=[2, 0], updates=x)
                if kind not in ("Mul", "Div"):
                    getattr(raw, f"ResourceScatterNd{kind}")(
                        ref=root.total.handle, indices=[[1, 0]], updates=x[1, :1]
                    )
            root.total[3, ::2].assign(x[0, :2])
            tf.cond(
                root.count > 0,
                lambda: root.total.assign_sub(before),
                lambda: root.total.assign(root.total * 2),
            )
            tf.while_loop(lambda i: i < 2, lambda i: [i + 1 + 0 * root.count.assign_add(3)], [0])
            return {
                "before": before * root.scale,
                "rows": tf.gather(root.total, [3, 1]),
                "cell": root.total.gather_nd([[2, 1]]),
                "count": root.count + 0,
                "shape": raw.VariableShape(input=root.total.handle),
                "ready": root.total.is_initialized(),
            }

        return root, serve

    model = assert_converts(tmp_path, export(make, tmp_path, *RUNS), warns="name is taken").model
    assert {x.name for x in model.graph.input} == {"x", "total", "count_variable"}
    assert {"total.next", "count_variable.next"} <= {y.name for y in model.graph.output}


def count_in_a_loop(counter):
    """A loop whose variable is the reference itself, as TensorFlow 1 once built it."""
    entered = raw.RefEnter(data=counter, frame_name="loop")
    start, limit, one = (raw.Enter(data=n, frame_name="loop", is_constant=n > 0) for n in (0, 3, 1))
    reference, turn = raw.RefMerge(inputs=[entered] * 2).output, raw.Merge(inputs=[start] * 2).output
    proceed = raw.LoopCond(input=turn < limit)
    done, current = raw.RefSwitch(data=reference, pred=proceed)
    reference.op._update_input(1, raw.RefNextIteration(data=v1.assign_add(current, one)))
    turn.op._update_input(1, raw.NextIteration(data=raw.Switch(data=turn, pred=proceed)[1] + one))
    return raw.RefExit(data=done)


def test_reference_variables_from_a_checkpoint(tmp_path):
    def save(prefix):
        v1.disable_control_flow_v2()
        with tf.Graph().as_default():
            x = v1.placeholder("float32", [2, 3], "x")
            total = ref = v1.Variable(floats(4, 3), name="total", use_resource=False)
            for kind in KINDS:
                ref = getattr(raw, f"Scatter{kind}")(ref=ref, indices=[2, 0], updates=x)
                if kind not in ("Mul", "Div"):
                    ref = getattr(raw, f"ScatterNd{kind}")(ref=ref, indices=[[1, 0]], updates=x[1, :1])
            ref = raw.StridedSliceAssign(ref=ref, begin=[3], end=[4], strides=[1], value=x[:1])
            ref = raw.RefIdentity(
                input=v1.assign_sub(v1.assign_add(ref, tf.ones([4, 3])), tf.tile(x, [2, 1]))
            )
            doubled = tf.cond(x[0, 0] > 2, lambda: v1.assign(ref, ref * 2), lambda: ref + 0)
            counter = raw.Variable(shape=[], dtype="int32", name="counter")
            doubled += tf.cast(count_in_a_loop(counter), "float32")
            outputs = [tf.identity(doubled, "y"), tf.identity(v1.is_variable_initialized(total), "ready")]
            with session() as running:
                running.run([total.initializer, v1.assign(counter, 1)])
                v1.train.Saver([total, counter]).save(running, prefix)
                answers = [running.run(outputs, {x: run["x"]}) for run in RUNS]
        v1.enable_control_flow_v2()
        return answers

    runs = list(
        zip(([run["x"]] for run in RUNS), TENSORFLOW.call(save, str(tmp_path / "model")), strict=True)
    )
    assert_converts(tmp_path, runs, inputs=["x"], outputs=["y", "ready"])


KEYS = {"string": ["oak", "", "érable"], "int32": [5, -1, 7], "int64": [2**60, 2**60 + 1, 0]}
VALUES = {
    "string": ["a", "b", "c"],
    "int64": [1, 2**60 + 1, 3],
    "int32": [1, 2, 3],
    "float32": [0.5, 1, 2],
    "float64": [0.1, 1, 2],
}


@pytest.mark.parametrize("key_type", KEYS)
def test_tables_of_every_type(key_type):
    keys = KEYS[key_type]
    value_types = {"string": VALUES, "int32": ["string", "int32", "float32"], "int64": VALUES}[key_type]

    def build(queries):
        results = []
        for value_type in value_types:
            entries = tf.lookup.KeyValueTensorInitializer(keys, VALUES[value_type], key_type, value_type)
            table = tf.lookup.StaticHashTable(entries, "none" if value_type == "string" else -1)
            results += [table.lookup(queries), table.size()]
        return results

    absent = "elm" if key_type == "string" else 6
    check(build, np.array([keys, [absent, keys[1], absent]], object if key_type == "string" else key_type))


def test_the_first_table_operators():
    def build(queries):
        results = []
        for k, fill in enumerate([raw.InitializeTable, raw.LookupTableImport]):
            table = raw.HashTable(key_dtype="int64", value_dtype="float32", shared_name=f"table{k}")
            filling = fill(table_handle=table, keys=np.int64([4, 2]), values=[0.5, 1.5])
            v1.add_to_collection("table_initializer", filling)
            results += [
                raw.LookupTableFind(table_handle=table, keys=queries, default_value=9.0),
                raw.LookupTableSize(table_handle=table),
            ]
        table = raw.HashTableV2(key_dtype="int64", value_dtype="int64", shared_name="table")
        with tf.control_dependencies(
            [raw.InitializeTableV2(table_handle=table, keys=np.int64([3]), values=np.int64([8]))]
        ):
            return [
                *results,
                raw.LookupTableFindV2(table_handle=table, keys=queries, default_value=np.int64(0)),
            ]

    check(build, np.int64([2, 3, 4]))


def test_vocabulary_files_and_buckets_for_other_words(tmp_path):
    vocabulary = tmp_path / "words.tsv"
    vocabulary.write_bytes("oak\t0.5\r\nérable\t-2\r\nash tree\t1e3".encode())

    def make():
        def table(*columns, **options):
            return tf.lookup.TextFileInitializer(str(vocabulary), *columns, **options)

        root = tf.Module()
        root.ids = tf.lookup.StaticVocabularyTable(table("string", 0, "int64", -1), 5)
        root.scores = tf.lookup.StaticHashTable(table("string", 0, "float32", 1, vocab_size=2), 0.0)
        root.lines = tf.lookup.StaticHashTable(table("int64", -1, "string", -2, value_index_offset=1), "?")
        return root, lambda words: {
            "ids": root.ids.lookup(words),
            "scores": root.scores.lookup(words),
            "lines": root.lines.lookup(root.ids.lookup(words)),
        }

    runs = export(make, tmp_path / "model", {"words": texts("érable", "elm", "oak", "ash tree")})
    vocabulary.unlink()
    assert_converts(tmp_path / "model", runs, warns="onnxruntime-extensions")


def test_mutable_tables_are_restored_and_carried(tmp_path):
    def make():
        root, tables = tf.Module(), tf.lookup.experimental
        root.seen = tables.MutableHashTable("int64", "int64", 0)
        root.vectors = tables.MutableHashTable("int64", "float32", [0.0, -1.0])
        root.dense = tables.DenseHashTable(
            "int64", "int64", -7, empty_key=-1, deleted_key=-2, initial_num_buckets=8
        )
        root.seen.insert(np.int64([1, 9]), np.int64([10, 90]))
        root.vectors.insert(np.int64([2]), [[2.0, 3.0]])
        root.dense.insert(np.int64([1, 3]), np.int64([11, 33]))

        def serve(ids):
            counts = root.seen.lookup(ids)
            root.seen.insert(ids, counts + 1)
            root.seen.remove(ids[:1] + 7)
            return {
                "counts": counts,
                "size": root.seen.size(),
                "total": tf.reduce_sum(root.seen.export()[1]),
                "vectors": root.vectors.lookup(ids),
                "own": root.vectors.lookup(ids, tf.cast(tf.stack([ids, ids], 1), "float32")),
                "dense": root.dense.lookup(ids),
            }

        return root, serve

    assert_converts(
        tmp_path, export(make, tmp_path, *({"ids": np.int64(ids)} for ids in ([1, 2, 2], [2, 3], [9, 2])))
    )
