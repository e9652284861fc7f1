#include "common/formats/payload/payload.h"
#include "compiler/payload/compose.h"

#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>

namespace neutrond {
namespace {

/// A header of payload version 1 with nothing behind it: enough for the layout, and not microcode.
Accepted accepted_with(std::vector<int> inputs, std::vector<int> outputs) {
  std::vector<uint32_t> words(17);
  words[0] = 0x64434D6E;
  words[1] = 0x0BCD547B;
  words[4] = 0x32100044;
  words[6] = 4 * words.size();
  words[7] = 3;
  words[9] = 100;
  words[10] = 0x80000000 | 200;
  words[11] = 300;
  words[12] = 400;
  words[13] = inputs.size();
  words[14] = outputs.size();
  std::string header(4 * words.size(), '\0');
  std::memcpy(header.data(), words.data(), header.size());
  return {.graph = {.microcode = Bytes(header),
                    .weights = Bytes(std::string("www")),
                    .kernels = Bytes(std::string("k")),
                    .facts = {.payload_version = 1}},
          .input_ports = std::move(inputs),
          .output_ports = std::move(outputs)};
}

PartitionReport partition_with(size_t inputs, size_t outputs) {
  return {.inputs = std::vector<Port>(inputs), .outputs = std::vector<Port>(outputs)};
}

std::vector<int> in_order(size_t count) {
  std::vector<int> ports(count);
  std::iota(ports.begin(), ports.end(), 0);
  return ports;
}

std::vector<uint8_t> start_of(const Bytes& bytes, size_t count) {
  return {bytes.data(), bytes.data() + count};
}

TEST(Payload, FlagsFollowTheOperandsAndPartsArePadded) {
  PartitionReport partition = partition_with(3, 2);
  partition.inputs[0].channels_last = partition.outputs[1].channels_last = true;
  const Bytes payload = neutron_payload(partition, accepted_with({1, 2, 0}, {1, 0})).value();
  EXPECT_EQ(start_of(payload, 16), (std::vector<uint8_t>{3, 2, 3, 0, 0, 1, 1, 0, 1, 2, 0, 1, 0, 1, 0, 0}));
  EXPECT_EQ(payload.view().substr(16 + 80), "www" + std::string(13, '\0') + "k" + std::string(15, '\0'));
}

TEST(Payload, ReadsTheWordsOfVersion1) {
  const auto facts =
      read_payload(neutron_payload(partition_with(1, 1), accepted_with({0}, {0})).value())->facts;
  EXPECT_EQ(facts->converter_version, "3.2.1+0X0bcd547b");
  EXPECT_EQ(
      std::tuple(facts->scratch_bytes, facts->profile_bytes, facts->debug_bytes, facts->streaming_bytes),
      std::tuple(100, 200, 300, 400));
}

TEST(Payload, TheBodyStartsWhereRuntimesWithAndWithoutTheVersionByteLook) {
  for (size_t inputs = 1; inputs <= 255; ++inputs) {
    const Bytes payload =
        neutron_payload(partition_with(inputs, 1), accepted_with(in_order(inputs), {0})).value();
    const Payload read = read_payload(payload).value();
    EXPECT_EQ(read.body.data() - payload.data(), round_up<size_t>(3 + 2 * (inputs + 1), 16));
    EXPECT_EQ(read.header.inputs.back().position, inputs - 1);
  }
  EXPECT_FALSE(neutron_payload(partition_with(256, 1), accepted_with(in_order(256), {0})));
}

TEST(Payload, IsRefusedWhereverItIsCutBeforeItsKernels) {
  const Bytes payload = neutron_payload(partition_with(1, 1), accepted_with({0}, {0})).value();
  for (size_t size = 0; size < payload.size() - 16; ++size) {
    EXPECT_FALSE(read_payload(Bytes(start_of(payload, size)))) << size;
  }
}

TEST(Payload, RefusesAHeaderThatTheRuntimeWouldMisread) {
  const Bytes payload = neutron_payload(partition_with(1, 1), accepted_with({0}, {0})).value();
  for (const size_t at : {3, 4, 5, 6, 7, 16 + 4 * 13, 16 + 4 * 14}) {
    std::vector<uint8_t> damaged = start_of(payload, payload.size());
    damaged[at] = 2;
    EXPECT_FALSE(read_payload(Bytes(damaged))) << at;
  }
}

TEST(ConverterVersion, IsFoundInEachFormOfTheDescription) {
  EXPECT_EQ(converter_version_in("eIQ neutron-converter 1.2.0+0X6f710a6d for NXP"), "1.2.0+0X6f710a6d");
  EXPECT_EQ(converter_version_in("eIQ neutron-compiler\nVersion: 3.2.1+0X0b\nTFLite: 2.1"), "3.2.1+0X0b");
  EXPECT_EQ(converter_version_in("Version: 1.0 by neutron-converter"), "");
}

TEST(PublishedConversions, BecomePayloadsThatReadBack) {
  const std::filesystem::path folder = "../shared/converted";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "needs " << folder;
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".tflite") continue;
    std::ifstream stream(entry.path(), std::ios::binary);
    const LiteRtFile model =
        read_litert_file(Bytes(std::string(std::istreambuf_iterator(stream), {}))).value();
    const std::vector<NeutronGraph> graphs = read_neutron_graphs(model).value();
    for (const NeutronGraph& graph : graphs) {
      const Accepted accepted{graph, in_order(graph.inputs.size()), in_order(graph.outputs.size())};
      const Payload read =
          read_payload(
              neutron_payload(partition_with(graph.inputs.size(), graph.outputs.size()), accepted).value())
              .value();
      EXPECT_TRUE(read.body.slice(round_up<size_t>(read.facts->microcode_bytes, 16),
                                  read.facts->weight_bytes) == graph.weights);
      EXPECT_EQ(read.facts->scratch_bytes, graph.facts.scratch_bytes);
      EXPECT_TRUE(graph.facts.converter_version.ends_with(read.facts->converter_build));
      ++count;
    }
  }
  EXPECT_GE(count, 11);
}

TEST(PublishedConversions, HaveTheirLeftoversTracedToTheOriginal) {
  const auto load = [](const std::string& name) {
    std::ifstream stream("../shared/converted/" + name, std::ios::binary);
    return Bytes(std::string(std::istreambuf_iterator(stream), {}));
  };
  const Bytes original = load("inputs/mobilenet_v1_0.25_128_quant_int8.tflite");
  if (original.empty()) GTEST_SKIP() << "needs ../shared/converted";
  const auto refused = [](const Bytes& given, const Bytes& converted) {
    const LiteRtFile model = read_litert_file(given).value();
    const Refused refusal = std::get<Refused>(judge_conversion(given, converted).value());
    std::string names;
    for (const int index : refusal.operators) names += model.operators[index].name + " ";
    return names;
  };
  EXPECT_EQ(refused(original, load("rt700_1.2.0_mobilenet.tflite")), "SOFTMAX DEQUANTIZE ");
  EXPECT_EQ(
      refused(load("inputs/persondetect_160_128.tflite"), load("rt700_1.2.0_persondetect_2graphs.tflite")),
      "QUANTIZE QUANTIZE CONCATENATION ");
  EXPECT_EQ(
      refused(load("inputs/ultraface_slim_ultraslim.tflite"), load("rt700_1.2.0_ultraface_4graphs.tflite")),
      "SOFTMAX operator 45 operator 45 CONCATENATION CONCATENATION ");
}

}  // namespace
}  // namespace neutrond
