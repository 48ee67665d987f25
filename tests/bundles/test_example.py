"""The example page, on a real model's weights, against the same block of that model's ONNX export."""

import json
import runpy
import shutil

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from playwright.sync_api import expect

from tests.support import ROOT

BLOCK = "/encoder/layer.0"
INPUT, OUTPUT = f"{BLOCK}/attention/output/LayerNorm/Add_1_output_0", f"{BLOCK}/output/dense/Add_output_0"


def block_on_the_cpu():
    """The block as a function of its count of tokens."""
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    [words] = (each for each in model.graph.initializer if each.name == "embeddings.word_embeddings.weight")
    for name in (INPUT, OUTPUT):
        model.graph.value_info.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, None, 384])
        )
    block = onnx.utils.Extractor(model).extract_model([INPUT], [OUTPUT])
    session = onnxruntime.InferenceSession(block.SerializeToString(), providers=["CPUExecutionProvider"])
    embeddings = onnx.numpy_helper.to_array(words)
    return lambda m: session.run(None, {INPUT: embeddings[None, 2000 : 2000 + m]})[0].ravel()


def test_the_page_agrees_with_onnxruntime(page, serve_folder, tmp_path):
    folder = shutil.copytree(ROOT / "examples/feed-forward", tmp_path / "site", ignore=lambda *_: ["matmul"])
    runpy.run_path(str(folder / "make_bundle.py"))
    weights = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    (folder / "model.safetensors").symlink_to(weights)
    expected = block_on_the_cpu()
    with serve_folder(folder) as url:
        page.goto(f"{url}/?weights=model.safetensors")
        for m in (12, 1, 70):
            if m != 12:
                page.get_by_label("Tokens").fill(str(m))
                page.get_by_role("button", name="Run", exact=True).click()
            expect(page.get_by_role("status")).to_contain_text(f"{m} × 384 values", timeout=200_000)
            found = np.array(json.loads(page.evaluate("JSON.stringify(output)")))
            assert np.linalg.norm(found - expected(m)) < 1e-5 * np.linalg.norm(expected(m))
