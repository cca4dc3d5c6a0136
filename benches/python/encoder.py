"""Runs memoryd's default model on onnxruntime."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"

Vectors = NDArray[np.float32]


class Encoder:
    def __init__(self, threads: int) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        weights = hf_hub_download(MODEL, "onnx/model_quantized.onnx")
        self.session = onnxruntime.InferenceSession(weights, options)

    def embed(self, text: str) -> Vectors:
        ids = np.array([self.tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: Vectors = self.session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)
