"""Someone else's captioner, run by transformers."""

import logging
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor

from captioner.decoding.answers import Answer, loop_start
from captioner.decoding.options import Options
from captioner.errors import CaptionerError, UsageError
from captioner.runtime.torch_runtime import find_device

USUAL_PROMPT = "Describe this photo in one short sentence."
MAX_TOKENS_UNPROMPTED, MAX_TOKENS = 128, 1024
_NO_CODE: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}

log = logging.getLogger(__name__)

# PyTorch's random state and transformers' verbosity belong to the process, and one call fills every core.
_running = threading.Lock()


class HubModel:
    def __init__(self, name: str, folder: Path, device: str, threads: int | None) -> None:
        self._name, found = name, find_device(device)
        if threads:
            torch.set_num_threads(threads)
        with self._in_transformers("load it as a captioner"):
            self._model = self._loaded(folder, found).to(found)
            self._processor = transformers.AutoProcessor.from_pretrained(folder, **_NO_CODE)
            if not hasattr(self._processor, "tokenizer"):  # an encoder and a decoder that were made apart
                pictures = transformers.AutoImageProcessor.from_pretrained(folder, **_NO_CODE)
                words = transformers.AutoTokenizer.from_pretrained(folder, **_NO_CODE)
                self._processor = transformers.TrOCRProcessor(pictures, words)
        self._tokenizer = tokenizer = self._processor.tokenizer
        ends = self._model.generation_config.eos_token_id
        ends = [*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id, tokenizer.sep_token_id]
        size = self._model.config.get_text_config(decoder=True).vocab_size
        self._ends = sorted({end for end in ends if end is not None and end < size})

    def _loaded(self, folder: Path, device: torch.device) -> Any:
        config = transformers.AutoConfig.from_pretrained(folder, **_NO_CODE)
        # Where the CPU lacks it, a 16-bit type is emulated, and slower than float32.
        is_native = config.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
        loaded: Any = transformers.AutoModelForImageTextToText.from_pretrained(
            folder,
            use_safetensors=True,
            dtype="auto" if is_native or device.type != "cpu" else torch.float32,
            output_loading_info=True,
            **_NO_CODE,
        )
        model, report = loaded
        # transformers would carry on with random weights, or with those of a model for another task.
        if missing := sorted(key for key in report["missing_keys"] if ".pooler." not in key):
            raise ValueError(f"its weights lack {missing[0]}")
        for architecture in config.architectures or ():
            if not isinstance(model, getattr(transformers, architecture, object)):
                raise ValueError(f"it is a {architecture}")
        return model

    def answers(self, image: Image.Image, options: Options) -> list[Answer]:
        """The best first."""
        width = 1 if options.sample else max(options.beam, options.n_best)
        settings: dict[str, Any] = {
            "num_beams": width,
            "num_return_sequences": options.n_best,
            "do_sample": options.sample,
        }
        if options.sample:
            settings |= {"temperature": float(options.temperature), "top_k": 0, "top_p": 1.0}
        device, recorder = self._model.device, _Recorder(self._ends, end_loops=options.grammar)
        devices = [] if device.type == "cpu" else [device]
        fault = ("run it with this prompt", UsageError) if options.prompt else ("run it", CaptionerError)
        with self._in_transformers(*fault), torch.random.fork_rng(devices, device_type=device.type):
            torch.manual_seed(zlib.crc32(image.tobytes(), zlib.crc32(str(options.seed).encode())))
            inputs = self._inputs(image, options.prompt).to(device, self._model.dtype)
            sequences = self._model.generate(
                **inputs,
                **settings,
                max_new_tokens=self._room(inputs, options.prompt),
                logits_processor=transformers.LogitsProcessorList([recorder]),
                use_cache=True,
                return_dict_in_generate=False,
            )
            answers = [self._answer(*recorder.recorded(sequence)) for sequence in sequences.tolist()]
        if not answers[0].has_ended:
            log.warning("An answer repeated itself or ran too long, so it is cut short and marked unsure.")
        return answers

    def _inputs(self, image: Image.Image, prompt: str) -> Any:
        settings = {"images": [image], "return_tensors": "pt", **self._tiling(image, prompt)}
        if getattr(self._processor, "chat_template", None):
            request = [{"type": "image"}, {"type": "text", "text": prompt or USUAL_PROMPT}]
            chat = [{"role": "user", "content": request}]
            prompt = self._processor.apply_chat_template(chat, add_generation_prompt=True)
            if self._tokenizer.bos_token and prompt.startswith(self._tokenizer.bos_token):
                settings["add_special_tokens"] = False
        inputs = self._processor(**settings, **({"text": [prompt]} if prompt else {}))
        if prompt and "input_ids" not in inputs:
            raise ValueError("it takes no prompt")
        return inputs

    def _tiling(self, image: Image.Image, prompt: str) -> dict[str, Any]:
        """SmolVLM and its kin would enlarge any photo to as many as 17 tiles, each as slow as the first."""
        pictures = self._processor.image_processor
        if not (getattr(pictures, "do_image_splitting", False) and hasattr(pictures, "max_image_size")):
            return {}
        tile = pictures.max_image_size["longest_edge"]
        edge = min(round(max(image.size) / tile) * tile, pictures.size["longest_edge"])
        return {"size": {"longest_edge": edge}} if prompt and edge > tile else {"do_image_splitting": False}

    def _room(self, inputs: Any, prompt: str) -> int:
        used = inputs["input_ids"].shape[1] if "input_ids" in inputs else 1
        wanted = MAX_TOKENS if prompt else MAX_TOKENS_UNPROMPTED
        text = self._model.config.get_text_config(decoder=True)
        room = getattr(text, "max_position_embeddings", used + wanted) - used
        if room < 1:
            raise ValueError("the prompt is too long for it")
        return int(min(room, wanted))

    def _answer(self, tokens: list[int], log_probabilities: list[float]) -> Answer:
        beginnings = (tokens[:end] for end in range(1, len(tokens) + 1))
        texts = [self._tokenizer.decode(each, skip_special_tokens=True) for each in beginnings]
        return Answer(texts, log_probabilities)

    @contextmanager
    def _in_transformers(self, purpose: str, kind: type[CaptionerError] = CaptionerError) -> Iterator[None]:
        """Its faults become ours, and its advice to programmers is not shown."""
        output = transformers.utils.logging
        with _running:
            verbosity, had_bars = output.get_verbosity(), output.is_progress_bar_enabled()
            output.set_verbosity_error()
            output.disable_progress_bar()
            try:
                yield
            except MemoryError:
                raise
            except Exception as error:  # each architecture raises its own
                cause = " ".join(str(error).split()).partition(". ")[0][:200] or type(error).__name__
                if "trust_remote_code" in str(error):
                    cause = "it needs code from its own repository, which is never run"
                raise kind(f"{self._name}: transformers cannot {purpose}: {cause}") from error
            finally:
                output.set_verbosity(verbosity)
                if had_bars:
                    output.enable_progress_bar()


class _Recorder:
    """A logits processor that notes each chosen token's probability, and ends an answer that loops.

    `output_logits` would keep the whole vocabulary's for every step and beam, which runs to gigabytes.
    """

    def __init__(self, ends: list[int], end_loops: bool) -> None:
        self._ends, self._end_loops, self._start = ends, end_loops, -1
        self._latest: dict[tuple[int, ...], Tensor] = {}
        self._noted: dict[tuple[int, ...], float] = {}

    def __call__(self, sequences: Tensor, scores: Tensor) -> Tensor:
        if self._start < 0:
            self._start = sequences.shape[1]
        written = list(map(tuple, sequences[:, self._start :].tolist()))
        for tokens in filter(None, written):
            self._note(tokens)
        self._latest = dict(zip(written, scores.float().log_softmax(-1).cpu(), strict=True))
        # A beam that ends is not seen again.
        for tokens, following in self._latest.items():
            self._noted |= {(*tokens, end): float(following[end]) for end in self._ends}
        for row, tokens in enumerate(written):
            if self._end_loops and loop_start(tokens) is not None:
                scores[row] = -torch.inf
                scores[row, self._ends] = 0
        return scores

    def _note(self, tokens: tuple[int, ...]) -> float:
        if tokens not in self._noted:
            self._noted[tokens] = float(self._latest[tokens[:-1]][tokens[-1]])
        return self._noted[tokens]

    def recorded(self, sequence: list[int]) -> tuple[list[int], list[float]]:
        """The tokens between the prompt and the end, and their log-probabilities followed by the end's."""
        tokens = sequence[self._start :]
        length = next((place for place, token in enumerate(tokens) if token in self._ends), len(tokens))
        counted = min(length + 1, len(tokens))
        if self._end_loops and (start := loop_start(tokens[:length])) is not None:
            length = counted = start
        return tokens[:length], [self._note(tuple(tokens[:end])) for end in range(1, counted + 1)]
