"""The zero-shot detector adapter, SAM and the local vision-language model."""

import json
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import funscene
from funscene.app.demo import DEMO_CAPTURE
from funscene.models.detector import Query
from funscene.models.hub import locate_model
from funscene.models.phrases import (
    MAX_TOKENS,
    GroundingPrompt,
    build_prompts,
    compute_phrase_scores,
    decode_phrase_detections,
)
from funscene.models.presets import SAM
from tests.support import raycast_room as room
from tests.support.llm_server import count_images, get_message_text

LETTERS = "abcdefghijklmnopqrstuvwxyz"
TINY_LAYER_CONFIG = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


def test_phrase_score_is_mean_of_its_tokens():
    prompt = GroundingPrompt(("cabinet door",), ("door handle", "knob"))
    assert prompt.text == "cabinet door. door handle. knob."
    #          [CLS]   cabinet door     .         door      handle    .         kn        ##ob
    offsets = [(0, 0), (0, 7), (8, 12), (12, 13), (14, 18), (19, 25), (25, 26), (27, 29), (29, 31)]
    spans = prompt.get_token_spans(offsets)
    assert spans == [[1, 2], [4, 5], [7, 8]]
    probabilities = np.array(
        [
            # A door, which also matches the first token of "door handle".
            [0.9, 0.8, 0.8, 0.9, 0.9, 0.1, 0.9, 0.1, 0.1],
            # A handle, which also scores moderately on "knob".
            [0.1, 0.1, 0.3, 0.1, 0.5, 0.7, 0.1, 0.4, 0.4],
            # A box that matches only the special and punctuation tokens.
            [0.9, 0.1, 0.1, 0.9, 0.1, 0.1, 0.9, 0.1, 0.12],
        ]
    )
    scores = compute_phrase_scores(np.log(probabilities / (1 - probabilities)), spans)
    detections = decode_phrase_detections(prompt, scores, np.full((3, 4), 0.5), (200, 100), 0.15)
    assert detections.labels.tolist() == ["door handle"] and detections.scores == pytest.approx(
        [0.6]
    )
    assert detections.boxes_xyxy.tolist() == [[50, 25, 150, 75]]


def test_long_query_is_batched_independently_of_word_order():
    def count_tokens(text):
        return 2 * len(text.split()) + 2

    words = tuple(f"Label.{index}?" for index in range(300))
    prompts = list(build_prompts(Query(words, ("door",)), count_tokens))
    assert prompts == list(build_prompts(Query(words[::-1], ("door",)), count_tokens))
    assert all(count_tokens(prompt.text) <= MAX_TOKENS for prompt in prompts)
    assert all(prompt.context == ("door",) for prompt in prompts)
    actual_words = [word for prompt in prompts for word in prompt.words]
    assert sorted(actual_words) == sorted(f"label {index}" for index in range(300))


@pytest.fixture(scope="module")
def tiny_grounding_dino(tmp_path_factory):
    """The real class and processor with random weights: for integration, not accuracy."""
    import torch
    import transformers

    model_directory = tmp_path_factory.mktemp("tiny-grounding-dino")
    # The model finds phrase ends by BERT's own ids for [CLS], [SEP], "." and "?".
    tokens = [f"[unused{index}]" for index in range(1030)]
    tokens += [*LETTERS, *(f"##{letter}" for letter in LETTERS)]
    for index, token in {
        0: "[PAD]",
        100: "[UNK]",
        101: "[CLS]",
        102: "[SEP]",
        103: "[MASK]",
        1012: ".",
        1029: "?",
    }.items():
        tokens[index] = token
    tokenizer = transformers.BertTokenizer(
        vocab={token: index for index, token in enumerate(tokens)}
    )
    image_processor = transformers.GroundingDinoImageProcessor(
        size={"shortest_edge": 128, "longest_edge": 192}
    )
    transformers.GroundingDinoProcessor(image_processor, tokenizer).save_pretrained(model_directory)
    torch.manual_seed(0)
    swin = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.GroundingDinoConfig(
        backbone_config=swin,
        text_config=transformers.BertConfig(vocab_size=len(tokens), **TINY_LAYER_CONFIG),
        d_model=32, encoder_layers=1, decoder_layers=2, encoder_ffn_dim=32, decoder_ffn_dim=32,
        num_queries=12,
    )  # fmt: skip
    transformers.GroundingDinoForObjectDetection(config).save_pretrained(model_directory)
    return model_directory


def test_grounding_dino_returns_only_query_labels(tiny_grounding_dino):
    from funscene.models.zero_shot import ZeroShotDetector

    # Together these exceed MAX_TOKENS.
    words = tuple(f"{first}{second} handle" for first in LETTERS[:6] for second in LETTERS[:6])
    detections = ZeroShotDetector(tiny_grounding_dino).detect(
        room.render_frame(room.create_camera_path()[0]).rgb, [Query(words, ("door",), 0)]
    )
    assert len(detections) and set(detections.labels) <= set(words)
    assert detections.boxes_xyxy.min() >= 0 and (detections.boxes_xyxy[:, 2:] <= [320, 240]).all()


def test_owlv2_returns_only_query_labels(tmp_path):
    import torch
    import transformers

    from funscene.models.zero_shot import ZeroShotDetector

    tokens = ["!", *LETTERS, *(f"{letter}</w>" for letter in LETTERS)]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer(
        vocab={token: index for index, token in enumerate(tokens)},
        merges=[],
        model_max_length=16,
        pad_token="!",
    )
    transformers.Owlv2Processor(
        transformers.Owlv2ImageProcessor(size={"height": 64, "width": 64}), tokenizer
    ).save_pretrained(tmp_path)
    torch.manual_seed(0)
    config = transformers.Owlv2Config(
        text_config=TINY_LAYER_CONFIG | {"vocab_size": len(tokens)},
        vision_config=TINY_LAYER_CONFIG | {"image_size": 64},
        projection_dim=32,
    )
    transformers.Owlv2ForObjectDetection(config).save_pretrained(tmp_path)
    detections = ZeroShotDetector(tmp_path).detect(
        room.render_frame(room.create_camera_path()[0]).rgb, [Query(("knob", "tap"), (), 0)]
    )
    assert len(detections) and set(detections.labels) <= {"knob", "tap"}


def test_full_preset_prompts_detector_without_llm(
    capture, tmp_path, tiny_grounding_dino, monkeypatch
):
    monkeypatch.setattr(
        "funscene.models.presets._create_local_detectors",
        lambda _: room.wrap_detector(room.ColorDetector()).detectors,
    )
    settings = {"detector": str(tiny_grounding_dino), "segmenter": "none", "words": "safe:dial"}
    scene = funscene.build(capture, tmp_path / "scene", preset="full", **settings)
    span = next(span for span in scene.trace() if span.name == tiny_grounding_dino.name)
    assert {"safe", "dial", "microwave", "handle"} <= set(span.input["words"])
    assert sum(node.label == "handle" and node.confidence > 0.9 for node in scene.nodes) >= 4


def test_pretrained_sam_masks_exclude_background():
    from funscene.models.sam import SamSegmenter

    rgb = room.render_frame(room.create_camera_path()[1]).rgb
    detections = room.ColorDetector().detect(rgb)
    lamp, door = (
        max(detections[detections.labels == label].boxes_xyxy, key=lambda box: box[3] - box[1])
        for label in ("lamp", "cabinet door")
    )
    masks = SamSegmenter(locate_model(SAM)).segment(rgb, np.array([lamp, door]) + [-3, -3, 3, 3])
    for mask, label in zip(masks, ("lamp", "cabinet door"), strict=True):
        expected_mask = (rgb == room.COLORS[label]).all(-1)
        assert (mask & expected_mask).sum() / mask.sum() > 0.85 and mask.sum() > 500


def test_segmenter_masks_are_applied_and_cached(capture, tmp_path, monkeypatch, built):
    from funscene.models.detector import LazyModel
    from funscene.models.presets import PerceptionModels

    class UpperHalfSegmenter:
        call_count = 0

        def segment(self, image_rgb, boxes_xyxy):
            UpperHalfSegmenter.call_count += 1
            y = np.arange(room.HEIGHT)[None, :, None].repeat(room.WIDTH, 2)
            return y < boxes_xyxy[:, 1::2].mean(1)[:, None, None]

    models = PerceptionModels(
        room.wrap_detector(room.ColorDetector()).detectors,
        LazyModel("halves", "1", UpperHalfSegmenter),
    )
    monkeypatch.setattr("funscene.agent.build.session.create_perception_models", lambda _: models)
    scenes = [funscene.build(capture, tmp_path / "scene") for _ in range(2)]
    masked_height_m, full_height_m = (
        next(node.size[1] for node in scene.nodes if node.label == "lamp")
        for scene in (scenes[1], built)
    )
    assert masked_height_m < 0.7 * full_height_m
    assert UpperHalfSegmenter.call_count == len(built.trace()[0].output["keyframes"])


def test_pretrained_smolvlm_captions_image_without_server_request(tmp_path, server):
    from funscene.memory.cache import ResultCache
    from funscene.memory.cached_llm import LLMClient
    from funscene.memory.trace import Trace
    from funscene.models.presets import create_providers
    from funscene.scene.settings import Settings

    settings = Settings(**server.settings, vlm="transformers:HuggingFaceTB/SmolVLM-256M-Instruct")
    with closing(ResultCache(tmp_path / "cache")) as cache:
        client = LLMClient(*create_providers(settings), tmp_path, cache, Trace(tmp_path / "trace"))
        caption = client.complete_text(
            "What is in this picture?", [Image.open(DEMO_CAPTURE / "frame-000014.color.jpg")]
        )
    assert "lamp" in caption.lower() and not server.requests


def test_local_vlm_captions_are_sent_to_server_as_text_only(
    capture, tmp_path, server, detector, monkeypatch
):
    from langchain_core.messages import AIMessage

    from funscene.models.local_vlm import LocalVLM

    monkeypatch.setattr(LocalVLM, "ping", lambda _: None)
    monkeypatch.setattr(LocalVLM, "complete", lambda *_: AIMessage("cabinet, lamp"))
    scene = funscene.build(capture, tmp_path / "scene", vlm="transformers:small", **server.settings)
    assert len(scene.edges) == 5 and not any(map(count_images, server.requests))
    captions = json.dumps({"captions": ["cabinet, lamp"] * 3})[1:-1]
    assert any(captions in get_message_text(request["messages"][0]) for request in server.requests)
