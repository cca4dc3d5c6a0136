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

    def embed_all(self, texts: list[str], batch_size: int) -> list[Vectors]:
        """Batches texts of about the same length, so that little of the work is padding."""
        tokens = sorted((encoding.ids for encoding in self.tokenizer.encode_batch(texts)), key=len)
        vectors: list[Vectors] = []
        for start in range(0, len(tokens), batch_size):
            batch = tokens[start : start + batch_size]
            ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch])
            mask = (ids > 0).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums = np.einsum("btd,bt->bd", self.session.run(None, inputs)[0], mask.astype(np.float32))
            vectors.extend(sums / np.linalg.norm(sums, axis=1, keepdims=True))
        return vectors
