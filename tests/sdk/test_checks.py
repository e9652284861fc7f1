"""Unsound output of the converter is refused, and never stored."""

DAMAGES = {
    "empty": "it is empty",
    "garbage": "it is not a LiteRT model",
    "truncated": "truncated or corrupt",
    "two_subgraphs": "2 subgraphs instead of one",
    "two_graphs": "2 NeutronGraphs instead of one",
    "unknown_operator": "'QUANTIZE' is outside the NeutronGraph, and matches none",
    "no_kernels": "its microcode constant is missing",
    "no_weights_data": "its weights constant is missing",
    "short_microcode": "ends inside its header",
    "magic": "magic word",
    "microcode_size": "gives the microcode's size",
    "weights_size": "gives the weights' size",
    "scratch_size": "gives the scratch size as 4097, but the NeutronGraph has 4096",
    "input_count": "gives the input count as 4, but the NeutronGraph has 3",
    "output_count": "gives the output count as 4, but the NeutronGraph has 3",
    "port_name": "output 'renamed' is repeated, or is none of the partition's",
    "port_shape": "came back as int8[1,1]",
    "port_type": "came back as int16",
    "port_scale": "(scale 123,",
    "port_detached": "is none of the partition's",
    "port_repeated": "is repeated",
}


def test_each_damage_is_named_and_none_is_cached(bench, many_ports):
    for damage, message in DAMAGES.items():
        bench.sdk.behave(fault=damage)
        error = bench.error(many_ports)
        assert "wrote an unusable model" in error and message in error, damage
    bench.daemon.restart()
    bench.sdk.behave()
    bench.compile(many_ports)
    assert len(bench.sdk.runs) == 1


def test_a_missing_kernel_selection_is_an_error(bench, chain, tmp_path):
    bench.sdk.behave(fault="no_kernel_selection")
    assert "wrote no kernel selection file" in bench.error(chain, "--kernel-selection", tmp_path / "k.c")


def test_words_that_the_runtime_does_not_read_are_not_judged(bench, chain):
    bench.sdk.behave(fault="undocumented_word")
    assert len(bench.workbench.check_program(chain.path, chain.graph).method.partitions) == 1


def test_an_sdk_that_is_replaced_under_the_daemon_is_not_used(bench, chain):
    bench.sdk.record.write_text("another release\n")
    assert "has been replaced since neutrond started" in bench.error(chain)
