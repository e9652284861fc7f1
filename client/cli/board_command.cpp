#include <nlohmann/json.hpp>

#include "client/cli/inputs.h"
#include "client/cli/terminal.h"
#include "common/base/text.h"

namespace neutrond::cli {

CommandResult<> show_board(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto board, read_board(arguments.operands.front()));
  if (!board) return fail(ErrorCode::invalid_option, "the board profile's path is empty");
  using Json = nlohmann::ordered_json;
  const Json profile{{"formatVersion", 1},
                     {"name", valid_utf8(board->name)},
                     {"sdk", board->sdk},
                     {"executorch", board->executorch},
                     {"programBytes", board->program_bytes},
                     {"methodPoolBytes", board->method_pool_bytes},
                     {"tempPoolBytes", board->temp_pool_bytes},
                     {"kernels", board->kernels ? Json(*board->kernels) : Json()},
                     {"weightStreaming", board->weight_streaming},
                     {"inputBytes", board->input_bytes ? Json(*board->input_bytes) : Json()},
                     {"outputBytes", board->output_bytes ? Json(*board->output_bytes) : Json()}};
  return print(profile.dump(2, ' ', /*ensure_ascii=*/true) + '\n');
}

}  // namespace neutrond::cli
