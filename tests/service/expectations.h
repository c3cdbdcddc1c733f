// Matchers for the tests of the service.
#pragma once

#include <gmock/gmock.h>

#include "tests/support/process.h"

namespace pixeltrack::test {

inline auto ends_with_error(int status, const std::string& cause) {
  return AllOf(testing::Field(&Outcome::status, status), testing::Field(&Outcome::err, testing::HasSubstr(cause)));
}

}  // namespace pixeltrack::test
