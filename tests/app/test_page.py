"""End-to-end tests of the web page in headless Chromium."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import funscene
from benchmarks.browser import BROWSER_FLAGS, find_browser
from funscene.capture.reader_registry import open_capture
from funscene.export.formats import export
from funscene.memory.keyframes import read_keyframes
from funscene.perception.exemplars import collect_annotated_examples
from tests.support import raycast_room
from tests.support.web_server import serve_scene

MARKUP = '<img src=x onerror="console.error(1)"></script><b>'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := find_browser()):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)


@pytest.fixture
def open_page(browser):
    """A function that loads a URL. Any console error or cross-origin request fails the test."""
    page = browser.new_page(viewport={"width": 1200, "height": 700}, reduced_motion="reduce")
    errors = []

    def record_console_error(message):
        if message.type == "error":
            errors.append(message.text)

    def load_url(origin):
        def record_cross_origin_request(request):
            if not request.url.startswith((origin, "data:")):
                errors.append(request.url)

        page.on("console", record_console_error)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", record_cross_origin_request)
        page.goto(origin)
        expect(page.locator("#scan")).to_have_attribute("data-chunks", "1")
        return page

    yield load_url
    page.close()
    assert not errors


@pytest.fixture
def scene(built, tmp_path):
    return funscene.load(shutil.copytree(built.path, tmp_path / "scene"))


def test_selection_chat_trace_edit_and_undo_workflow(scene, open_page):
    switch = next(node for node in scene.nodes if node.label == "light switch")
    with serve_scene(scene.path) as origin:
        page = open_page(origin)
        label = page.locator(f".label[data-node={switch.id}]")
        x, y = map(int, label.get_attribute("data-at").split(","))
        page.locator("#scan").click(position={"x": x + 4, "y": y - 3})
        expect(page.locator("#panel")).to_have_attribute("data-node", switch.id)
        expect(page.locator("#panel img").first).to_have_js_property("naturalWidth", 256)

        handle = scene.ask("Open the top drawer").nodes[0]
        page.fill("#question", "Plan: open the top drawer")
        page.press("#question", "Enter")
        expect(page.locator(".label.selected")).to_have_attribute("data-node", handle)
        expect(page.locator("#marks")).to_have_attribute("data-steps", "4")
        page.click("text=How I answered")
        expect(page.locator("#step")).to_contain_text("Pull the handle")
        page.click(f"#step >> text=handle {handle}")
        page.click("text=Why this edge?")
        expect(page.locator("#step h2")).to_have_text("link")
        expect(page.locator("#step")).to_contain_text(f'"{handle}"')

        page.click("#to-room")
        expect(page.locator("#panel")).to_be_visible()
        page.keyboard.press("/")
        page.keyboard.type("switch\n")
        page.click("text=Confirm")
        expect(page.locator("#toast")).to_contain_text("Stored")
        page.reload()
        expect(page.locator("#panel .edge")).to_contain_text(re.compile("100%.*told"))
        page.click("#history")
        page.click("dialog >> text=Undo")
        expect(page.locator("#panel .edge")).to_contain_text("inferred")
        page.close()


def test_html_in_labels_and_messages_is_escaped(scene, open_page):
    node = scene.nodes[0]
    with serve_scene(scene.path) as origin:
        page = open_page(origin)
        page.click(f"#list [data-node={node.id}]")
        page.click("text=Rename")
        page.keyboard.type(f"{MARKUP}\n")
        expect(page.locator("#panel h2")).to_have_text(MARKUP)
        page.fill("#question", f"what does {node.id} do {MARKUP}")
        page.press("#question", "Enter")
        expect(page.locator(".message:not(.mine)")).to_contain_text(MARKUP)
        assert page.locator("b, #messages img").count() == 0
        page.close()
    assert scene.nodes[0].label == MARKUP


def test_html_export_works_without_a_server(scene, open_page, tmp_path):
    node = scene.nodes[0]
    scene.apply(scene.ask(f"rename {node.id} to {MARKUP}").proposal)
    export(scene, tmp_path / "room.html")
    page = open_page((tmp_path / "room.html").as_uri())
    page.click(f"#list [data-node={node.id}]")
    expect(page.locator("#panel h2")).to_have_text(MARKUP)
    expect(page.locator("#panel img").first).to_have_js_property("naturalWidth", 256)
    assert str(tmp_path) not in (tmp_path / "room.html").read_text()


def test_annotated_box_creates_a_node_and_an_exemplar(scene, capture, open_page):
    scene.apply(scene.ask("delete the switch").proposal)
    center = raycast_room.transform_to_world(raycast_room.BOXES["switch"][1])
    frames = read_keyframes(scene.path)
    pixels = np.array([frame.camera.project_points(center)[0] for frame in frames])
    frame_index = int(np.abs(pixels - (160, 120)).max(axis=1).argmin())
    x, y = pixels[frame_index]
    with serve_scene(scene.path) as origin:
        page = open_page(origin)
        page.click("#teach")
        page.get_by_label("Frame", exact=True).fill(str(frame_index))
        expect(page.locator(".marking img")).to_have_js_property("naturalWidth", raycast_room.WIDTH)
        left, top = (page.locator(".marking img").bounding_box()[axis] for axis in "xy")
        page.mouse.move(left + x - 6, top + y - 9)
        page.mouse.down()
        page.mouse.move(left + x + 6, top + y + 9)
        page.mouse.up()
        page.get_by_label("Its name").fill("thermostat")
        page.click("dialog button.primary")
        page.click("#list >> text=thermostat")
        expect(page.locator("#panel img")).to_have_js_property("naturalWidth", 256)
        page.close()
    assert (
        scene.nodes[-1].kind == "element" and np.linalg.norm(scene.nodes[-1].center - center) < 0.03
    )
    (example,) = collect_annotated_examples(scene.edits(), open_capture(capture))
    assert example.startswith(f"thermostat:{frames[frame_index].name}:")
    scene.undo()
    assert scene.nodes[-1].label != "thermostat"
