"""`--html`, in headless Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

import neutrond
from neutrond import _accuracy
from neutrond.v1.report_pb2 import LayerAccuracy
from tests.e2e.models import chain, write_program
from tests.reports.models import attach_figures, frame, mark_as_rewritten, quantized_tower, save_wave
from tests.sdk_double import SdkDouble


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return chain(tmp_path_factory.mktemp("split") / "split.pte", "mm", "sin", "mm", "mm", "cos", width=80)


def tile(page, title):
    return page.locator(".tile", has=page.locator("h3", has_text=title))


def rows(page):
    return page.locator("#nodes tbody td:nth-child(2)")


def test_the_summary_agrees_with_the_terminal(page, show, split):
    text = show("analyze", split)
    expect(page.locator("h1")).to_have_text("split.pte")
    expect(page.locator(".origin")).to_contain_text("2 partitions, 2 nodes on the CPU")
    expect(tile(page, "Nodes on the NPU")).to_contain_text("60%3 of 5")
    expect(tile(page, "MACs")).to_contain_text("100%19.2k of 19.2k")
    for figure, line in zip(page.locator(".headline .tile").all(), text.splitlines()[1:5], strict=True):
        name, amount, basis, note = re.fullmatch(r" +(\w+) +([^:]*?)(?: \((.*?)\))?: (.*)", line).groups()
        expect(figure).to_contain_text(f"{name}{amount} {basis or ''}{note}", ignore_case=True)
    for title in ("Method pool", "Temp pool"):
        size, note = re.search(rf"\n  {title.lower()} +(\S+ \S+)(.*)", text).groups()
        expect(tile(page, title)).to_contain_text(f"{size} {'estimated' if note else 'exact'}")
    expect(page.locator(".kernels")).to_have_text(text.split()[-1])


def test_a_fitted_model_shows_the_trade(page, show, example_model):
    show("analyze", example_model)
    expect(page.locator("#fitting")).to_have_count(0)

    report = json.loads(show("analyze", example_model, "--max-ram=20KiB", "--format=json"))
    fitting, section = report["fitting"], page.locator("#fitting")
    expect(section).to_contain_text("budget: 20.0 KiB")
    expect(section.locator("circle.trade")).to_have_count(len(fitting["trades"]))
    npu_time = report["estimatedTime"]["npu"]["text"].split(" (")[0]
    expect(section.locator("circle.chosen")).to_contain_text(f"{npu_time} on the NPU")
    expect(section.locator("tbody td").first).to_have_text(fitting["stretches"][0]["firstNode"])
    before, after = (
        max(float(bar.get_attribute("height")) for bar in section.locator(f"rect.{kind}").all())
        for kind in ("before", "after")
    )
    assert 0 < after < before


def test_sizes_round_as_in_the_terminal(page, show, tmp_path):
    text = show("analyze", chain(tmp_path / "tie.pte", "mm", width=256))
    assert re.search(r"method pool +1.2 KiB", text), "1.25 KiB is a tie"
    expect(tile(page, "Method pool")).to_contain_text("1.2 KiB")


def test_the_graph_frames_partitions_and_explains_cpu_nodes(page, show, split):
    show("analyze", split)
    expect(page.locator(".box .name")).to_have_text(["mm_0", "sin_0", "mm_1", "mm_2", "cos_0"])
    expect(page.locator(".box.cpu .name")).to_have_text(["sin_0", "cos_0"])
    expect(page.locator(".edge text")).to_have_text(["80 B"] * 3)
    for name, frames in [("mm_0", ["Partition 0"]), ("sin_0", []), ("mm_2", ["Partition 1"])]:
        box = page.locator(".box", has_text=name).bounding_box()
        areas = {f.text_content(): f.bounding_box() for f in page.locator(".frame").all()}
        assert [title for title, a in areas.items() if a["y"] < box["y"] < a["y"] + a["height"]] == frames

    expect(page.locator("aside h3")).to_contain_text("sin_0")
    page.locator(".box", has_text="cos_0").click()
    expect(page.locator("aside")).to_contain_text(re.compile("cos_0.*2 of 2.*operator.known.*Remedy"))
    page.get_by_label("Fold partitions").check()
    expect(page.locator(".box .name")).to_have_text(["Partition 0", "sin_0", "Partition 1", "cos_0"])
    page.locator(".box", has_text="Partition 1").click()
    expect(page.locator("aside")).to_contain_text("2FULLY_CONNECTED")


def test_searching_the_nodes(page, show, split):
    show("analyze", split)
    expect(rows(page)).to_have_text(["sin_0", "cos_0", "mm_0", "mm_1", "mm_2"])
    page.get_by_label("Search nodes").fill("ATEN::MM _1")
    expect(rows(page)).to_have_text(["mm_1"])
    page.get_by_label("Placement").select_option("On the CPU")
    expect(page.locator("#nodes")).to_contain_text("0 of 5 nodes")
    page.locator("#rules").get_by_text("2 nodes").click()
    expect(rows(page)).to_have_text(["sin_0", "cos_0"])
    rows(page).get_by_text("cos_0").click()
    expect(page.locator(".box.selected")).to_contain_text("cos_0")
    expect(page.locator(".box.selected")).to_be_in_viewport()


def test_a_failed_gate_still_writes_the_page_with_its_budget(page, show, split):
    show("analyze", split, "--max-method-pool", "400", status=3)
    expect(tile(page, "Method pool").locator("span.over")).to_contain_text("over the budget")
    plot = page.locator("figure", has_text="Method pool")
    expect(plot.locator(".budget")).to_have_text("budget: 400 B")
    line = float(plot.locator(".budget line").get_attribute("y1"))
    above = [
        bar.text_content()
        for bar in plot.locator(".slot").all()
        if float(bar.locator(".level").get_attribute("y")) < line - 0.01
    ]
    assert above == ["sin_0: 640 B", "cos_0: 640 B"]
    expect(page.locator("figure", has_text="Temp pool")).to_contain_text("example budget: 512.0 KiB")


def test_a_compile_names_its_toolchain(page, show, split, start_daemon, tmp_path):
    show("compile", split, "-o", tmp_path / "out.pte")
    expect(page.locator(".origin")).to_contain_text("for a host, not for the board")

    cli = start_daemon("--sdk", SdkDouble(tmp_path / "sdk").python).cli
    board = tmp_path / "board.toml"
    pools = "".join(f'{pool}_bytes = "1 MiB"\n' for pool in ("program", "method_pool", "temp_pool"))
    board.write_text(f'sdk = "3.2.0"\nexecutorch = "1.4.1"\n{pools}')
    show("compile", split, "-o", tmp_path / "out.pte", "--board", board, cli=cli)
    expect(page.locator(".origin")).to_contain_text("neutron@3.2.0")
    expect(tile(page, "Temp pool")).to_contain_text(re.compile("from the SDK.*under the budget"))
    need = tile(page, "Temp pool").locator(".figure").text_content().removesuffix(" from the SDK")
    expect(page.locator("figure", has_text="Temp pool").locator(".slot").last).to_contain_text(need)


def test_the_page_never_replaces_an_input(session_daemon, split, tmp_path):
    cli, baseline = session_daemon.cli, tmp_path / "baseline.json"
    cli.run("analyze", split, "--report", baseline)
    assert "would replace" in cli.run("analyze", split, "--html", split, status=2).stderr
    cli.run("analyze", split, "--baseline", baseline, "--html", baseline, status=2)
    assert json.loads(baseline.read_text())["formatVersion"] == 1


def test_names_and_source_lines_stay_text(page, show, tmp_path):
    markup = "</script><!--<script><img src=x> &amp; $& é"
    model = save_wave(tmp_path / "<i>.pte", frame("/work/<b>net.py", 7, f"{markup}\u202e\x1b"))
    show("analyze", model)
    expect(page.locator("h1")).to_have_text("<i>.pte")
    expect(page.locator("aside .source")).to_have_text(f"<b>net.py:7{markup}\\u202e\\u001b")
    assert page.locator("img").count() == 0


def test_accuracy_is_plotted_and_linked_to_the_graph(page, show, tmp_path):
    program, markup = quantized_tower(), " </script><img src=x>"
    attach_figures(program, text=markup)
    neutrond.save(program, tmp_path / "tower.pte")
    show("analyze", tmp_path / "tower.pte", "--min-snr", "25", status=3)
    expect(tile(page, "Accuracy")).to_contain_text("21.2 dB measuredFails its gate")
    expect(page.locator(".warning")).to_have_text(
        [
            re.compile("Failed gate: output 0.*25 dB"),
            f"Warning from the quantizer: input 0 is constant{markup}",
        ]
    )
    expect(page.locator("#accuracy")).to_contain_text("measured by the quantizer on 4 calibration samples")
    expect(page.locator("#accuracy td:first-child")).to_have_text(["70.0%", "25.0%", "5.0%", "0.0%"])

    bars = page.locator("figure", has_text="Share of the loss").locator(".slot")
    heights = [float(bar.get_attribute("height")) for bar in bars.locator(".level").all()]
    assert [round(70 * height / heights[3]) for height in heights] == [5, 25, 0, 70]
    for position, facts in [(1, "stem.*25.0% of all"), (2, "front.*too wide"), (3, "head.*bias corrected")]:
        bars.nth(position).click()
        expect(page.locator("aside")).to_contain_text(re.compile(facts))
        name = page.locator(".box.selected .name").text_content()
        expect(page.locator("aside h3")).to_contain_text(name)
        assert name.startswith(("convolution", "addmm"))
    assert page.locator("img").count() == 0
    page.set_viewport_size({"width": 420, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


def test_a_rewrite_is_marked_as_untried(page, show, tmp_path):
    neutrond.save(mark_as_rewritten(quantized_tower()), tmp_path / "tower.pte")
    show("analyze", tmp_path / "tower.pte")
    expect(page.locator("#firmware")).to_contain_text("activation in 1 node; untried on NXP's SDK")
    rows(page).get_by_text("sigmoid_0").click()
    expect(page.locator("aside")).to_contain_text("activation; untried on NXP's SDK")


def test_the_worst_of_many_layers_keeps_its_bar(page, show, tmp_path):
    program = quantized_tower()
    accuracy = attach_figures(program)
    accuracy.layers.extend(LayerAccuracy(node=f"gone_{i}", snr_db=200) for i in range(900))
    _accuracy.attach(program, accuracy)
    neutrond.save(program, tmp_path / "tower.pte")
    show("analyze", tmp_path / "tower.pte")
    bars = page.locator("figure", has_text="Share of the loss").locator(".slot")
    assert bars.first.bounding_box()["width"] >= 12
    bars.first.click()
    expect(page.locator("aside")).to_contain_text("70.0% of all")
    assert "NaN" not in page.locator("main").inner_html()


def test_light_and_dark(page, show, split):
    show("analyze", split)

    def brightness(scheme, style):
        page.emulate_media(color_scheme=scheme)
        return int(re.findall(r"\d+", page.evaluate(f"getComputedStyle(document.body).{style}"))[1])

    assert brightness("light", "backgroundColor") > 200 > 60 > brightness("light", "color")
    assert brightness("dark", "color") > 200 > 60 > brightness("dark", "backgroundColor")


def test_a_narrow_window_does_not_scroll_sideways(page, show, split):
    page.set_viewport_size({"width": 420, "height": 800})
    show("analyze", split)
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


@pytest.mark.parametrize("steps", [["mm"] * 2000, ["mm", "sin"] * 1000], ids=["whole", "alternating"])
def test_two_thousand_nodes(page, show, tmp_path, steps):
    show("analyze", chain(tmp_path / "large.pte", *steps))
    expect(page.locator("#nodes")).to_contain_text("2,000 of 2,000 nodes")
    assert page.locator(".box").count() == 300
    page.get_by_text("Show more").click()
    expect(rows(page)).to_have_count(400)
    page.get_by_label("Search nodes").fill("mm_999")
    rows(page).get_by_text("mm_999").click()
    expect(page.locator(".box.selected")).to_contain_text("mm_999")
    expect(page.locator(".box.selected")).to_be_in_viewport()


def test_every_node_of_a_dense_graph_is_on_some_sheet(page, show, tmp_path):
    lines = ["%v0 = input f32[1]", "%v1 = aten::sin.out(%v0) : f32[1]"]
    for i in range(2, 61):
        earlier = ", ".join(f"%v{k}" for k in range(1, i))
        lines += [f"%c{i} = aten::cat.out([{earlier}], 0) : f32[{i - 1}]"]
        lines += [f"%v{i} = aten::amax.out(%c{i}, [0], true) : f32[1]"]
    show("analyze", write_program(tmp_path / "dense.pte", "\n".join([*lines, "return %v60\n"])))
    chooser, names = page.get_by_label("Part of the graph"), []
    for index in range(chooser.locator("option").count()):
        chooser.select_option(index=index)
        names += page.locator(".box .name").all_text_contents()
    assert sorted(names) == sorted(
        page.locator("#nodes tr:has(.badge.cpu) td:nth-child(2)").all_text_contents()
    )


def test_a_program_that_computes_nothing(page, show, tmp_path):
    show("analyze", write_program(tmp_path / "empty.pte", "%x = input f32[4]\nreturn %x\n"))
    expect(page.locator(".canvas")).to_have_text("The program computes nothing.")
    expect(page.locator(".warning")).to_contain_text("not quantized")
    assert "NaN" not in page.locator("main").inner_html()


def test_methods_are_drawn_apart(page, show, tmp_path):
    methods = [
        f'method "{name}"\n%x = input f32[4]\n%y = aten::sin.out(%x) : f32[4]\nreturn %y\n' for name in "ab"
    ]
    show("analyze", write_program(tmp_path / "two.pte", "".join(methods)))
    rows(page).get_by_text("b/sin_0").click()
    expect(page.get_by_label("Part of the graph")).to_have_value("b, part 2 of 2")
    expect(page.locator(".box")).to_have_count(1)


def test_the_page_keeps_the_layout_librarys_licence(session_daemon, split, tmp_path):
    session_daemon.cli.run("analyze", split, "--html", tmp_path / "page.html")
    assert re.search(
        r"dagre .*Copyright.*Permission is hereby", (tmp_path / "page.html").read_text(), re.DOTALL
    )
