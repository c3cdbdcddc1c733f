// How the commands of pixeltrack-client print.
#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <string>

namespace pixeltrack::client {

using Json = nlohmann::ordered_json;

inline void complain(const std::string& message) {
  fmt::print(stderr, "pixeltrack-client: {}\n", message);
}

inline void print_json(const Json& value) {
  // A file's name need not be UTF-8.
  fmt::print("{}\n", value.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace pixeltrack::client
