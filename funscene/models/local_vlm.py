"""A `Provider` that runs a small vision-language model in this process, through transformers."""

import base64
import io
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from PIL import Image

from funscene.models.hub import locate_model
from funscene.models.provider import TextCallback

MAX_NEW_TOKENS = 60


class LocalVLM:
    """The model `name`, written `transformers:MODEL`, from `models_directory` or from the Hub."""

    endpoint = "this machine"
    supports_contact_sheets = False  # Small models handle only one image and a plain question.

    def __init__(self, name: str, models_directory: Path | None = None) -> None:
        self.name = name
        self._models_directory = models_directory

    @cached_property
    def _model_directory(self) -> Path:
        return locate_model(self.name.partition(":")[2], self._models_directory)

    @cached_property
    def _processor_and_model(self) -> tuple[Any, Any]:
        from transformers import AutoModelForImageTextToText

        from funscene.models.runtime import load_pretrained, load_processor

        model = load_pretrained(AutoModelForImageTextToText, self._model_directory)
        processor = load_processor(self._model_directory)
        # Tiling a small crop multiplies the inference time and adds no detail.
        processor.image_processor.do_image_splitting = False
        return processor, model.float() if model.device.type == "cpu" else model

    def ping(self) -> None:
        """Locate or download the model's files, without loading them."""
        _ = self._model_directory

    def complete(
        self,
        messages: Sequence[BaseMessage],
        tools: Sequence[dict[str, Any]] = (),
        schema: dict[str, Any] | None = None,
        on_text: TextCallback | None = None,
    ) -> AIMessage:
        """Return the greedy completion of `messages`. The other parameters are ignored."""
        processor, model = self._processor_and_model
        images = [
            Image.open(io.BytesIO(base64.b64decode(block["base64"])))
            for message in messages
            for block in message.content_blocks
            if block["type"] == "image"
        ]
        text = "\n".join(message.text for message in messages)
        content = [{"type": "image"}] * len(images) + [{"type": "text", "text": text}]
        prompt = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        inputs = processor(text=prompt, images=images or None, return_tensors="pt")
        inputs = inputs.to(model.device, model.dtype)
        input_token_count = inputs["input_ids"].shape[1]
        sequences = model.generate(**inputs, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)
        output_tokens = sequences[0, input_token_count:]
        usage = {
            "input_tokens": input_token_count,
            "output_tokens": len(output_tokens),
            "total_tokens": input_token_count + len(output_tokens),
        }
        return AIMessage(
            processor.decode(output_tokens, skip_special_tokens=True).strip(), usage_metadata=usage
        )
