#include "engine/formats/hit_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "engine/formats/result_tables.h"

namespace pixeltrack {
namespace {

// The places of the columns in `hit_file_columns`. Those of `columns::kHitInput` follow, in their order.
constexpr std::size_t kEventColumn = 0;
constexpr std::size_t kHitColumn = 1;

std::vector<CsvReader::Column> hit_file_columns() {
  std::vector<CsvReader::Column> list = {{"event"}, {.name = "hit", .needed = false}};
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    list.push_back({.name = column.name, .needed = column.name != "size_y"});
  });
  return list;
}

}  // namespace

HitFileReader::HitFileReader(const std::filesystem::path& file, Warn warn)
    : csv_(file, hit_file_columns(), std::move(warn)), has_row_(csv_.next_row()) {
  std::error_code ignored;
  if (file.filename() == kHitTableName && std::filesystem::exists(file.parent_path() / kIncompleteFileName, ignored)) {
    csv_.fail(
        fmt::format("the run that wrote it did not finish, so it may end within an event. To use it anyway, "
                    "remove {} from its folder.",
                    kIncompleteFileName));
  }
}

bool HitFileReader::read(OwnedEvent& event) {
  if (!has_row_) return false;
  event.number = csv_.number<std::uint64_t>(kEventColumn);
  event.raw.clear();
  OwnedHits& hits = event.hits ? *event.hits : event.hits.emplace();
  hits.clear();
  hits.from_beam_spot = true;
  hit_numbers_.clear();
  for (; has_row_; has_row_ = csv_.next_row()) {
    const auto number = csv_.number<std::uint64_t>(kEventColumn);
    if (number > event.number) break;
    if (number < event.number) {
      csv_.fail_at_row(fmt::format("event {} comes after event {}. Sort the rows by `event`.", number, event.number));
    }
    if (csv_.has(kHitColumn)) hit_numbers_.push_back(csv_.number<std::uint32_t>(kHitColumn));
    std::size_t place = kHitColumn;
    columns::for_each(columns::kHitInput, [&](const auto& column) {
      if (csv_.has(++place)) column.value(hits).push_back(csv_.number<columns::WireOf<decltype(column)>>(place));
    });
  }
  order_by_hit_numbers(event);
  return true;
}

/// The engine numbers hits by their rows. So each hit moves to the row that the column `hit` gives it.
void HitFileReader::order_by_hit_numbers(OwnedEvent& event) {
  const std::size_t count = hit_numbers_.size();
  std::vector<bool> seen(count);
  for (const std::uint32_t hit : hit_numbers_) {
    if (hit >= count) continue;
    if (seen[hit]) csv_.fail(fmt::format("event {} has hit {} twice.", event.number, hit));
    seen[hit] = true;
  }
  if (const auto gap = std::find(seen.begin(), seen.end(), false); gap != seen.end()) {
    csv_.fail(
        fmt::format("event {} lacks hit {}. Number each event's hits from 0 without gaps, or remove the column "
                    "`hit` to have them numbered by their rows.",
                    event.number, gap - seen.begin()));
  }
  if (std::ranges::is_sorted(hit_numbers_)) return;
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    auto& values = column.value(*event.hits);
    const auto as_read = values;
    for (std::size_t row = 0; row < as_read.size(); ++row) values[hit_numbers_[row]] = as_read[row];
  });
}

void expect_to_be_spared(const std::filesystem::path& file, const std::filesystem::path& output) {
  std::error_code either_is_missing;
  if (output.empty() || !std::filesystem::equivalent(file, output / kHitTableName, either_is_missing)) return;
  throw Error(fmt::format("{}: the result tables would replace it. Give --output another folder.", file.string()));
}

}  // namespace pixeltrack
