"""Finding things on the page: the peaks of memory and time, nodes by name, and root causes."""

import json
import re

import pytest
import torch
from playwright.sync_api import expect

import neutrond
from tests.e2e.models import chain, write_program
from tests.reports.networks import Network
from tests.sdk_double import SdkDouble

WIDTHS = pytest.mark.parametrize("width", [1400, 400])


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    """Its method pool peaks while the input is quantized, and its temp pool in the third convolution."""
    network = Network(3, 64, 64).conv(4, 3, 4).apply("sin").conv(48, 1).conv(64, 1).conv(8, 1)
    for _ in range(120):
        network.conv(8, 1)
    return write_program(tmp_path_factory.mktemp("camera") / "model.pte", str(network.apply("cos")))


@pytest.fixture
def methods(tmp_path):
    small, large = Network(16, method="small").apply("sin").dense(16), Network(8, 16, 16, method="large")
    return write_program(tmp_path / "two.pte", f"{small}{large.conv(32, 3).conv(8, 1).apply('sin')}")


def plot(page, title):
    return page.locator("figure", has=page.locator("h3", has_text=title))


def tallest(figure):
    return max(figure.locator(".slot").all(), key=lambda bar: bar.locator(".level").bounding_box()["height"])


def names(page):
    return page.locator("#nodes tbody td:nth-child(2)")


def assert_landed_on(page, name):
    """It has the focus, all of it is on the screen, nothing lies over it, and the panel shows too."""
    box = page.locator(".box.selected")
    expect(box.locator(".name")).to_have_text(name)
    expect(box).to_be_focused()
    expect(box).to_be_in_viewport(ratio=0.99)
    assert box.evaluate(
        """box => {
            const {x, y, width, height} = box.getBoundingClientRect();
            return box.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }"""
    )
    expect(page.locator("aside h3")).to_be_in_viewport()


@WIDTHS
def test_a_peak_in_a_conversion_is_named_and_leads_to_its_node(page, show, camera, width):
    page.set_viewport_size({"width": width, "height": 700})
    show("analyze", camera)
    pool = plot(page, "Method pool")
    peak = "Peak: 60.0 KiB at quantize_per_tensor_0, a conversion for convolution_0"
    expect(pool.locator(".peak")).to_have_text(peak)
    for way in (tallest(pool), pool.locator(".peak button")):
        page.locator(".box", has_text="sin_0").click()
        way.click()
        assert_landed_on(page, "convolution_0")
        expect(page.locator("aside")).to_contain_text(
            re.compile("quantize_per_tensor_0.*60.0 KiB.*--int8-inputs")
        )
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@WIDTHS
def test_going_to_a_node_unfolds_only_its_partition(page, show, camera, width):
    page.set_viewport_size({"width": width, "height": 700})
    show("analyze", camera)
    expect(page.locator(".box.folded")).to_have_count(2)
    expect(plot(page, "Temp pool").locator(".peak")).to_contain_text("convolution_2 (CONV_2D)")
    tallest(plot(page, "Temp pool")).click()
    assert_landed_on(page, "convolution_2")
    expect(page.locator(".box.folded .name")).to_have_text(["Partition 0"])
    for number in range(100, 108):  # They lie all down a column.
        page.get_by_label("Search nodes").fill(f"convolution_{number}")
        names(page).get_by_role("button").click()
        assert_landed_on(page, f"convolution_{number}")


def test_bars_stay_wide_when_the_window_narrows(page, show, camera):
    show("analyze", camera, "--max-temp-pool=20KiB")
    for width in (1400, 400):
        page.set_viewport_size({"width": width, "height": 700})
        page.wait_for_function(
            """() => [...document.querySelectorAll('.slot .lane')]
                .map(lane => lane.getBoundingClientRect())
                .every(({width, right}) => width >= 11.99 && right <= innerWidth)"""
        )
        assert page.locator("#fitting .slot").count() > 10


def test_a_narrow_table_keeps_names_whole(page, show, camera):
    page.set_viewport_size({"width": 400, "height": 700})
    show("analyze", camera)
    heights = page.locator("td > .link").evaluate_all("links => links.map(link => link.offsetHeight)")
    assert max(heights) < 24


def test_the_keyboard_reaches_every_bar_and_then_the_graph(page, show, camera):
    show("analyze", camera)
    pool, focus = plot(page, "Temp pool"), page.locator(":focus")
    bars = pool.locator(".slot")
    pool.locator(".peak button").focus()
    page.keyboard.press("Tab")
    expect(tallest(pool)).to_be_focused()
    expect(pool.locator(".readout")).to_contain_text("convolution_2 (CONV_2D): 28.")
    for key, bar in [("End", bars.last), ("Home", bars.first), ("ArrowRight", bars.nth(1))]:
        page.keyboard.press(key)
        expect(bar).to_be_focused()
    expect(pool.locator("[tabindex='0']")).to_have_count(1)
    expect(focus).to_have_attribute("aria-label", re.compile("^relu_0 "))
    page.keyboard.press("Enter")
    assert_landed_on(page, "relu_0")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Space")
    expect(page.locator("aside h3")).to_contain_text("sin_0")


def test_the_search_knows_every_name_on_the_page(page, show, camera):
    show("analyze", camera)
    for query, found in {
        "CONV_2D partition 0": ["convolution_0"],
        "aten::sin.out": ["sin_0"],
        "/quantize_per_tensor_0": ["convolution_0"],
        "dequantize_per_tensor.out": ["sin_0", "cos_0"],
        "1\N{MULTIPLICATION SIGN}48\N{MULTIPLICATION SIGN}16 relu_": ["relu_1"],
    }.items():
        page.get_by_label("Search nodes").fill(query)
        page.get_by_label("Order").select_option("In program order")
        expect(names(page)).to_have_text(found)
    for kernel in page.locator(".kernels").text_content().split(","):
        page.get_by_label("Search nodes").fill(kernel)
        expect(names(page).first).to_be_visible()


def test_new_rows_start_at_the_top(page, show, camera):
    show("analyze", camera)
    rows = page.locator("#nodes .rows")
    for change in (
        lambda: page.get_by_label("Search nodes").fill("conv"),
        lambda: page.get_by_label("Order").select_option("By MACs"),
    ):
        assert rows.evaluate("rows => (rows.scrollTop = 1500, rows.scrollTop)") == 1500
        change()
        assert rows.evaluate("rows => rows.scrollTop") == 0
    page.locator("#rules").get_by_text("2 nodes").click()
    expect(page.get_by_label("Search nodes")).to_be_focused()


def test_a_follower_links_to_its_root_cause_which_ranks_first(page, show, tmp_path):
    network = Network(64)
    network.call("aten::relu.out", network.last).dense(64)
    show("analyze", write_program(tmp_path / "model.pte", str(network)), "--exclude-node", "relu_0")
    expect(names(page)).to_have_text(["relu_0", "mm_0"])
    expect(page.locator("#rules code")).to_have_text(["option.excluded", "quantization.neighbour"])
    expect(page.locator("aside")).to_contain_text("holds back 1 node")
    for place in ("aside .cause", "#nodes .cause", "#rules"):
        page.locator(".box", has_text="mm_0").click()
        page.locator(place).get_by_role("button", name="relu_0").click()
        assert_landed_on(page, "relu_0")


def test_models_of_one_name_have_different_titles(page, show, tmp_path):
    titles = []
    for folder, seed in [("kws", 1), ("kws", 2), ("vww", 2)]:
        (tmp_path / folder).mkdir(exist_ok=True)
        show("analyze", chain(tmp_path / folder / "model.pte", "mm", seed=seed))
        titles.append(page.title())
    assert len(set(titles)) == 3 and titles[2].startswith("vww/model.pte")


def test_time_is_shown_for_the_program_its_partitions_and_its_nodes(page, show, camera):
    report = json.loads(show("analyze", camera, "--max-time=1ms", "--format=json", status=3))
    expect(page.locator(".headline .tile").nth(1)).to_contain_text(
        re.compile("estimated.* ms over the budget")
    )
    expect(page.locator("#time dd")).to_have_text([fact["text"] for fact in report["estimatedTime"]["facts"]])
    expect(page.locator("#partitions td:last-child")).to_have_text(
        [partition["estimatedTime"]["text"] for partition in report["partitions"]]
    )
    expect(page.locator("#time .peak")).to_contain_text("2.28 ms in quantize_per_tensor_0")

    slowest = max(report["nodes"], key=lambda node: node.get("estimatedTime", {}).get("seconds", 0))
    page.get_by_label("Order").select_option("By time")
    expect(page.locator("#nodes tbody tr").first).to_contain_text(
        slowest["estimatedTime"]["text"].split(" (")[0]
    )
    names(page).first.get_by_role("button").click()
    expect(page.locator("aside")).to_contain_text(re.compile(re.escape(slowest["estimatedTime"]["text"])))


def test_the_slowest_node_counts_all_its_bands(page, show, tmp_path):
    model = write_program(tmp_path / "wide.pte", str(Network(3, 32, 32).conv(48, 1).conv(64, 3).conv(2, 1)))
    report = json.loads(show("analyze", model, "--max-temp-pool=48KiB", "--format=json"))
    node = next(node for node in report["nodes"] if node["name"] == "convolution_1")
    operators = report["partitions"][0]["operators"]
    bands = sum(op["name"] == "CONV_2D" and "convolution_1" in op["nodes"] for op in operators)
    assert bands > 1
    time = node["estimatedTime"]["text"].split(" (")[0]
    expect(page.locator("#time .peak")).to_have_text(f"Slowest: {time} in convolution_1")
    page.locator("#time .peak button").click()
    expect(page.locator("aside")).to_contain_text(f"{bands} \N{MULTIPLICATION SIGN} CONV_2D")


class Wave(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(8, 8)

    def forward(self, x):
        x = self.mix(x)
        return x.sin()


def test_source_lines(page, show, tmp_path):
    samples = list(torch.randn(8, 1, 8))
    neutrond.save(neutrond.quantize(Wave().eval(), samples[0], samples), tmp_path / "wave.pte")
    show("analyze", tmp_path / "wave.pte")
    place = f"test_page_finding.py:{Wave.forward.__code__.co_firstlineno + 2}"
    expect(page.locator("#nodes tr", has_text="sin_0").locator("td").last).to_have_text(place)
    for query in (place, "x.sin()"):
        page.get_by_label("Search nodes").fill(query)
        expect(names(page)).to_have_text(["sin_0"])
    names(page).get_by_text("sin_0").click()
    expect(page.locator("aside .source")).to_have_text([f"{place}return x.sin()"])


def test_peaks_and_times_name_their_method(page, show, methods):
    show("analyze", methods)
    expect(page.locator(".headline")).to_contain_text("for large, the slowest of 2 methods")
    expect(page.locator(".breakdown h3")).to_contain_text(["small", "large"])
    expect(plot(page, "Method pool").locator(".peak")).to_have_text("Peak: 16.0 KiB at large/sin_0")
    for name, way in [
        ("small", names(page).get_by_text("small/sin_0")),
        ("large", tallest(plot(page, "Method pool"))),
    ]:
        way.click()
        assert_landed_on(page, "sin_0")
        expect(page.locator("aside h3")).to_contain_text(f"{name}/sin_0")
        expect(page.get_by_label("Part of the graph")).to_have_value(re.compile(name))


def test_a_size_from_the_sdk_is_one_bar_for_its_partition(page, show, methods, start_daemon, tmp_path):
    cli = start_daemon("--sdk", SdkDouble(tmp_path / "sdk").python).cli
    report = json.loads(show("compile", methods, "-o", tmp_path / "out.pte", "--format=json", cli=cli))
    expect(page.locator(".headline small")).to_have_text(["", "estimated", "from the SDK", "exact"])
    pool = plot(page, "Temp pool")
    expect(pool.locator("h3")).to_contain_text("from the SDK")
    expect(pool.locator(".slot")).to_have_count(2)
    size = report["memory"]["tempPool"]["text"].removesuffix(" (from the SDK)")
    expect(pool.locator(".peak")).to_contain_text(f"Peak: {size} at Partition")
    pool.locator(".peak button").click()
    expect(page.locator(".frame.selected")).to_be_focused()
    expect(page.locator("aside")).to_contain_text(re.compile("Scratch.*from the SDK"))
