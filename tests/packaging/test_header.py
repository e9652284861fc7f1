"""`neutronc compile --header`, judged by a C compiler. The programs come from the SDK's test double."""

import json
import struct
import subprocess

import pytest

from tests.harness import GRAPH_TOOL
from tests.packaging.commands import run

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs"]


def output_of_c(folder, body, *flags):
    source = '#include "model.h"\n' * 2 + f"#include <stdio.h>\nint main(void) {{ {body} return 0; }}\n"
    (folder / "main.c").write_text(source)
    run("gcc", "-std=c99", *STRICT, *flags, "main.c", "-o", "main", cwd=folder)
    return subprocess.run([folder / "main"], capture_output=True, check=True).stdout


def pte_of(folder, text):
    (folder / "graph.txt").write_text(text)
    run(GRAPH_TOOL, "to-pte", folder / "graph.txt", folder / "graph.pte")
    return folder / "graph.pte"


def test_the_array_is_the_program_aligned_in_its_section(sdk_daemon, example_model, tmp_path):
    sdk_daemon.cli.compile(example_model, tmp_path / "out.pte", "--header", tmp_path / "model.h")
    body = "fwrite(model_pte, 1, sizeof model_pte, stdout);"
    assert output_of_c(tmp_path, body) == (tmp_path / "out.pte").read_bytes()

    for flags, section in [
        ([], ".modeldata"),
        (["-D__MCUXPRESSO"], ".data.$modeldata"),
        (["-DMODEL_PLACEMENT="], ".rodata"),
    ]:
        run("g++", *STRICT, *flags, "-c", "main.c", cwd=tmp_path)
        (row,) = [
            line.split()
            for line in run("objdump", "-h", tmp_path / "main.o").splitlines()
            if f" {section} " in line
        ]
        assert int(row[2], 16) == (tmp_path / "out.pte").stat().st_size
        assert row[-1] == "2**4"


def test_figures_agree_with_the_report(sdk_daemon, example_model, tmp_path):
    flags = ["--header", "model.h", "--header-name", "Net2", "--report", "report.json"]
    sdk_daemon.cli.run(
        "compile", example_model, *flags, "--int8-inputs", "--channels-last-inputs", cwd=tmp_path
    )
    report = json.loads((tmp_path / "report.json").read_text())
    grid = report["methods"][0]["inputs"][0]["quantization"]
    body = r"""
        const int shape[] = NET2_FORWARD_INPUT0_SHAPE, order[] = NET2_FORWARD_INPUT0_DIM_ORDER;
        for (int i = 0; i < NET2_FORWARD_INPUT0_RANK; ++i) printf("%d ", shape[order[i]]);
        printf("%a %d %d %d %d %d", NET2_FORWARD_INPUT0_SCALE, 0-NET2_FORWARD_INPUT0_ZERO_POINT,
               NET2_FORWARD_INPUT0_BYTES, NET2_FORWARD_OUTPUT0_BYTES,
               NET2_METHOD_POOL_BYTES, NET2_TEMP_POOL_BYTES);
        #if defined NET2_FORWARD_OUTPUT0_SCALE
        #error A float output has no scale
        #endif
    """
    *shape, scale, negated_zero, input_bytes, output_bytes, method_pool, temp_pool = (
        output_of_c(tmp_path, body, "-DNET2_NO_DATA").decode().split()
    )
    assert shape == ["1", "32", "32", "3"]
    assert struct.pack("f", float.fromhex(scale)) == struct.pack("f", grid["scale"])
    assert -int(negated_zero) == grid.get("zeroPoint", 0)
    assert (int(input_bytes), int(output_bytes)) == (3072, 16)
    assert [method_pool, temp_pool] == [
        report["memory"][pool]["bytes"] for pool in ("methodPool", "tempPool")
    ]


@pytest.mark.parametrize("scale", [1.0, 0.1, 3e-9, 16777216.0])
def test_a_scale_survives_and_ports_keep_the_runtimes_numbers(sdk_daemon, tmp_path, scale):
    model = pte_of(
        tmp_path,
        f"""
        input 7
        %s = input i64[]
        %x = input f32[2,5]
        %q = quantized_decomposed::quantize_per_tensor.out(%x, {scale}, -3, -128, 127, 1) : i8[2,5]
        return true, %q, %s
        """,
    )
    sdk_daemon.cli.run("compile", model, "--header", tmp_path / "model.h")
    body = r"""
        const int scalar[] = MODEL_FORWARD_INPUT1_SHAPE;
        printf("%a %d %d %d %d %d", MODEL_FORWARD_OUTPUT1_SCALE, MODEL_FORWARD_OUTPUT1_ZERO_POINT,
               MODEL_FORWARD_INPUT_COUNT, scalar[0], (int)sizeof(MODEL_FORWARD_INPUT1_TYPE),
               MODEL_FORWARD_INPUT2_ELEMENTS);
    """
    written, *rest = output_of_c(tmp_path, body).decode().split()
    assert struct.pack("f", float.fromhex(written)) == struct.pack("f", scale)
    assert rest == ["-3", "3", "1", "8", "10"]


def test_any_method_name_stays_text(sdk_daemon, tmp_path):
    names = ["a-b", "a.b", "a_b_2", '*/ "\\ ??/ é1\n#error']
    model = pte_of(
        tmp_path, "".join(f"method {json.dumps(name, ensure_ascii=False)}\nreturn 1\n" for name in names)
    )
    sdk_daemon.cli.run("compile", model, "--header", tmp_path / "model.h")
    lines = (tmp_path / "model.h").read_text(encoding="ascii").splitlines()
    macros = [line.split()[1] for line in lines if "_NAME " in line]
    body = "".join(f'printf("%s|", {macro});' for macro in macros)
    assert sorted(output_of_c(tmp_path, body).decode().split("|")[:-1]) == sorted(names)


def test_the_header_depends_on_no_path(sdk_daemon, example_model, tmp_path):
    (tmp_path / "copy.pte").write_bytes(example_model.read_bytes())
    sdk_daemon.cli.run("compile", example_model, "--header", tmp_path / "a.h")
    sdk_daemon.cli.run("compile", tmp_path / "copy.pte", "--header", tmp_path / "b.h", "--no-cache")
    assert (tmp_path / "a.h").read_text() == (tmp_path / "b.h").read_text()


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--toolchain", "reference"], 2, "needs the toolchain neutron"),
        (["--header-name", "2fast"], 2, "cannot name a C array"),
        (["--header-name", "a b"], 2, "cannot name a C array"),
        (["-o", "model.h"], 2, "would replace"),
        (["--max-program", "100"], 3, "program"),
    ],
)
def test_a_refusal_leaves_the_old_header(sdk_daemon, example_model, tmp_path, flags, status, cause):
    (tmp_path / "model.h").write_text("old")
    outcome = sdk_daemon.cli.run(
        "compile", example_model, "--header", "model.h", *flags, status=status, cwd=tmp_path
    )
    assert cause in outcome.stderr
    assert (tmp_path / "model.h").read_text() == "old"


def test_the_reference_toolchain_never_stands_in(session_daemon, example_model, tmp_path):
    outcome = session_daemon.cli.run("compile", example_model, "--header", tmp_path / "model.h", status=None)
    assert outcome.status != 0
    assert "SDK" in outcome.stderr
    assert not (tmp_path / "model.h").exists()
