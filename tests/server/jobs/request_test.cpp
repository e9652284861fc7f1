#include "server/jobs/request.h"

#include <gtest/gtest.h>

#include <future>
#include <random>

#include "compiler/executorch/writer.h"
#include "compiler/graph/text/text.h"

namespace neutrond::jobs {
namespace {

/// A client that uploads when it is asked to.
class Uploader : public Listener {
 public:
  explicit Uploader(Bytes model) : model_(std::move(model)) {}

  void input_wanted() override { request.lock()->receive(model_.view()); }
  void progressed(const Progress& /*progress*/) override {}
  // A promise throws if it is fulfilled twice.
  void finished(Reply ended) override { reply.set_value(std::move(ended)); }

  std::weak_ptr<Request> request;
  std::promise<Reply> reply;

 private:
  Bytes model_;
};

Bytes model_with_size(int size) {
  const auto text = fmt::format("%x = input f32[{0}]\n%y = aten::sin.out(%x) : f32[{0}]\nreturn %y\n", size);
  return write_pte(parse_program(text).value()).value();
}

v1::Job job_for(const Bytes& model) {
  v1::Job job;
  job.mutable_input()->set_sha256(std::string(sha256(model.span()).raw()));
  job.mutable_input()->set_size(model.size());
  return job;
}

std::string proof_of(const Bytes& model) { return std::string(InputDigests::of(model.view()).proof.raw()); }

class RequestTest : public testing::Test {
 protected:
  std::pair<std::shared_ptr<Request>, std::future<Reply>> prepare(const Bytes& model) {
    const auto client = std::make_shared<Uploader>(model);
    const auto request = std::make_shared<Request>(*dispatcher, "id", Caller{}, client);
    client->request = request;
    return {request, client->reply.get_future()};
  }

  Toolchains toolchains = Toolchains::probe({}).value();
  std::unique_ptr<cache::Cache> cache = cache::Cache::open({}).value();
  Environment environment{toolchains, *cache, "build", 1 << 20};
  std::unique_ptr<Dispatcher> dispatcher =
      std::make_unique<Dispatcher>(environment, PoolLimits{2, 100, 1 << 30});
};

TEST_F(RequestTest, SimultaneousRequestsForOneModelRunOnce) {
  const Bytes model = model_with_size(4);
  std::vector<Reply> replies(16);
  {
    std::vector<std::jthread> clients;
    clients.reserve(replies.size());
    for (Reply& reply : replies) {
      clients.emplace_back([&] {
        auto [request, future] = prepare(model);
        request->start(job_for(model), proof_of(model));
        reply = future.get();
      });
    }
  }
  for (const Reply& reply : replies) {
    ASSERT_FALSE(reply.error) << reply.error->message;
    EXPECT_EQ(reply.artifacts.front().bytes, replies.front().artifacts.front().bytes);
  }
  EXPECT_EQ(cache->statistics().request.misses, 1);
}

TEST_F(RequestTest, AnAbortAtAnyMomentEndsOnlyItsOwnRequestAndLeaksNothing) {
  std::mt19937 random(1);
  std::vector<std::weak_ptr<Request>> requests;
  for (int round = 1; round <= 100; ++round) {
    const Bytes model = model_with_size(round);
    auto [doomed, doomed_reply] = prepare(model);
    auto [spared, spared_reply] = prepare(model);
    requests.insert(requests.end(), {doomed, spared});
    const std::jthread saboteur([request = doomed, delay = std::chrono::microseconds(random() % 1000)] {
      std::this_thread::sleep_for(delay);
      request->abort({ErrorCode::cancelled, "left"});
    });
    doomed->start(job_for(model), round % 2 == 0 ? proof_of(model) : "");
    spared->start(job_for(model), round % 3 == 0 ? "" : proof_of(model));
    const auto error = doomed_reply.get().error;
    EXPECT_TRUE(!error || error->message == "left");
    EXPECT_FALSE(spared_reply.get().error);
  }
  dispatcher.reset();
  EXPECT_TRUE(std::ranges::all_of(requests, &std::weak_ptr<Request>::expired));
}

TEST_F(RequestTest, ADamagedUploadIsRefusedAndReachesNobodyElse) {
  // Bytes after a program are ignored, so both would compile.
  const std::string program(model_with_size(4).view());
  const Bytes model(program + 'a');
  auto [damaged, damaged_reply] = prepare(Bytes(program + 'b'));
  damaged->start(job_for(model), proof_of(model));
  const Reply refusal = damaged_reply.get();
  EXPECT_TRUE(refusal.error.value().message.contains("SHA-256"));
  EXPECT_TRUE(refusal.artifacts.empty());
  EXPECT_EQ(cache->statistics().request.misses, 0);

  auto [sound, sound_reply] = prepare(model);
  sound->start(job_for(model), proof_of(model));
  EXPECT_EQ(sound_reply.get().report.run().cache(), v1::CACHE_OUTCOME_MISS);
}

TEST_F(RequestTest, EveryToggleInTheProtocolReachesTheKey) {
  const Bytes model = model_with_size(4);
  const auto* options = v1::Options::descriptor();
  for (int i = 0; i < options->field_count(); ++i) {
    const auto* field = options->field(i);
    if (field->type() != google::protobuf::FieldDescriptor::TYPE_BOOL) continue;
    v1::Job job = job_for(model);
    job.mutable_options()->set_rules(kNewestSdk.text());  // So that the converter's options are taken.
    job.set_analyze_only(field->name() != "diagnose");
    v1::Options::GetReflection()->SetBool(job.mutable_options(), field, true);
    const auto with = check_job(job, {}, environment).value().key;
    v1::Options::GetReflection()->SetBool(job.mutable_options(), field, false);
    EXPECT_NE(with, check_job(job, {}, environment).value().key) << field->name();
  }
}

TEST(Upload, KeepsEveryByteAsItsBufferGrows) {
  std::string whole(100'000, ' ');
  std::ranges::generate(whole, [random = std::mt19937(1)]() mutable { return static_cast<char>(random()); });
  Upload upload(whole.size());
  for (size_t at = 0, step = 0; at < whole.size(); at += step++) {
    ASSERT_TRUE(upload.append(std::string_view(whole).substr(at, step)));
  }
  EXPECT_TRUE(upload.is_complete());
  EXPECT_EQ(upload.bytes().view(), whole);
  EXPECT_FALSE(upload.append("x"));
}

TEST(JobOutput, StoresSlicesOfTheProgramOnceAndRefusesABrokenIndex) {
  const Bytes program(std::string("a program with a payload"));
  cache::Parts parts = pack({.artifacts = {{v1::ARTIFACT_KIND_PROGRAM, {}, program},
                                           {v1::ARTIFACT_KIND_PAYLOAD, 0, program.slice(17, 7)}}});
  ASSERT_EQ(parts.size(), 3);
  const Artifact payload = unpack(parts).value().artifacts.at(1);
  EXPECT_EQ(payload.bytes.view(), "payload");
  EXPECT_EQ(payload.partition, 0);
  parts.back() = program.slice(0, 23);
  EXPECT_FALSE(unpack(parts));
}

}  // namespace
}  // namespace neutrond::jobs
