// compile_model MODEL.pte OUT.pte, through the installed C++ client.
#include <neutrond/client.h>

#include <fstream>
#include <iostream>
#include <sstream>

int main(int count, char** words) {
  using namespace neutrond;
  std::ostringstream model;
  if (count != 3 || !(model << std::ifstream(words[1], std::ios::binary).rdbuf())) {
    std::cerr << "usage: compile_model MODEL.pte OUT.pte\n";
    return 2;
  }

  const auto daemon = client::Client::create(client::Settings::from_environment());
  const auto product =
      daemon ? daemon->compile(v1::Job(), Bytes(model.str())) : std::unexpected(daemon.error());
  if (!product) {
    std::cerr << product.error().message << '\n';
    return 1;
  }

  std::cout << product->report.summary().npu_nodes() << " nodes on the NPU\n";
  std::ofstream output(words[2], std::ios::binary);
  return output << product->bytes_of(v1::ARTIFACT_KIND_PROGRAM).view() << std::flush ? 0 : 1;
}
