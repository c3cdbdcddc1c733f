// The C++ structs, the .proto file and the Python dataclasses have just the columns of engine/model/columns.h.
#include "engine/model/columns.h"

#include <gmock/gmock.h>

#include <sstream>

#include "pixeltrack/v1/reconstruction.pb.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

using Spellings = std::vector<std::string>;

/// How the .proto file and NumPy name the numbers of a wire type.
struct TypeNames {
  std::string proto;
  std::string numpy;
};

template <class Wire>
TypeNames type_names() {
  if (std::is_same_v<Wire, float> || std::is_same_v<Wire, columns::Covariance> ||
      std::is_same_v<Wire, columns::PositionCovariance>)
    return {"float", "float32"};
  if (std::is_same_v<Wire, bool>) return {"bool", "bool_"};
  if (std::is_same_v<Wire, std::uint32_t>) return {"fixed32", "uint32"};
  if (std::is_same_v<Wire, std::int32_t>) return {"sfixed32", "int32"};
  if (std::is_same_v<Wire, std::uint64_t>) return {"fixed64", "uint64"};
  // Python pads a track's hits with -1.
  if (std::is_same_v<Wire, columns::HitList>) return {"fixed32", "int32"};
  throw std::logic_error("this test does not know the wire type");
}

/// What `spell` gives for each column that messages hold.
template <class Columns, class Spell>
Spellings spell_stored(const Columns& list, Spell spell) {
  Spellings spellings;
  columns::for_each(list, [&](const auto& column) {
    if constexpr (columns::kIsStored<decltype(column)>) spellings.push_back(spell(column));
  });
  return spellings;
}

/// The lines after the one that starts with `opening`, up to the next that is not indented.
Spellings indented_lines(const std::string& file, const std::string& opening) {
  const std::string text = read_file(source_path(file));
  std::istringstream rest(text.substr(text.find('\n' + opening) + 1));
  Spellings lines;
  std::string line;
  for (std::getline(rest, line); std::getline(rest, line) && (line.empty() || line[0] == ' ');) lines.push_back(line);
  return lines;
}

Spellings members_of_struct(const std::string& header, const std::string& name) {
  Spellings members;
  for (std::string line : indented_lines("engine/include/pixeltrack/" + header, "struct " + name + " {")) {
    line = line.substr(0, line.find("//"));
    line = line.substr(0, std::min(line.find(" = "), line.find(';')));
    const bool is_member = line.find_first_not_of(' ') != std::string::npos && line.find('(') == std::string::npos;
    if (is_member && !line.starts_with("  static")) members.push_back(line.substr(line.rfind(' ') + 1));
  }
  return members;
}

Spellings fields_of_dataclass(const std::string& file, const std::string& name) {
  Spellings fields;
  for (const std::string& line : indented_lines("client/python/pixeltrack/" + file, "class " + name)) {
    if (testing::Value(line, testing::MatchesRegex("    [a-z_0-9]+: .*")))
      fields.push_back(line.substr(4, line.find(" = ") - 4));
  }
  return fields;
}

Spellings fields_of_message(std::string_view name) {
  const auto& message = *v1::Tracks::descriptor()->file()->FindMessageTypeByName(std::string(name));
  Spellings fields;
  for (int i = 0; i < message.field_count(); ++i) {
    const auto& field = *message.field(i);
    fields.push_back((field.is_packed() ? "repeated " : "") + std::string(field.type_name()) + " " +
                     std::string(field.name()) + " = " + std::to_string(field.number()));
  }
  return fields;
}

const auto kSpellName = [](const auto& column) { return std::string(column.name); };
const auto kSpellPackedField = [](const auto& column) {
  return "repeated " + type_names<columns::WireOf<decltype(column)>>().proto + " " + std::string(column.name) + " = " +
         std::to_string(column.number);
};

template <class Row, class Table>
void expect_spelt_alike(const Table& table, const std::string& struct_name) {
  const auto spell_python = [](const auto& column) {
    const bool holds_names = std::is_enum_v<std::remove_cvref_t<decltype(column.value(std::declval<Row&>()))>>;
    const std::string type = holds_names ? "str_" : type_names<columns::WireOf<decltype(column)>>().numpy;
    return std::string(column.name) + ": NDArray[np." + type + "]";
  };
  Spellings members = members_of_struct("result.h", struct_name);
  // These say where a result keeps the hits of a long track, which messages have in the column `hits`.
  std::erase_if(members, [](const std::string& member) { return member.starts_with("long_hits_"); });
  EXPECT_THAT(members, testing::UnorderedElementsAreArray(spell_stored(table.all(), kSpellName)));
  EXPECT_EQ(fields_of_message(table.name), spell_stored(table.all(), kSpellPackedField));
  EXPECT_EQ(fields_of_dataclass("_result.py", std::string(table.name)), spell_stored(table.all(), spell_python));
}

TEST(Columns, EachTableIsSpeltAlikeInCppProtobufAndPython) {
  expect_spelt_alike<Fault>(columns::kFaults, "Fault");
  expect_spelt_alike<FedError>(columns::kFedErrors, "FedError");
  expect_spelt_alike<Track>(columns::kTracks, "Track");
  expect_spelt_alike<Vertex>(columns::kVertices, "Vertex");
  expect_spelt_alike<Hit>(columns::kHits, "Hit");
  expect_spelt_alike<Pixel>(columns::kPixels, "Pixel");
  expect_spelt_alike<TrackHit>(columns::kTrackHits, "TrackHit");
  expect_spelt_alike<VertexPosition>(columns::kVertexPositions, "VertexPosition");
}

TEST(Columns, TheCountsAreSpeltAlikeInCppProtobufAndPython) {
  const auto counts = columns::kCounts.all();
  EXPECT_EQ(members_of_struct("result.h", "Counts"), spell_stored(counts, kSpellName));
  EXPECT_EQ(fields_of_message("Counts"), spell_stored(counts, [](const auto& column) {
              return "uint32 " + std::string(column.name) + " = " + std::to_string(column.number);
            }));
  EXPECT_EQ(fields_of_dataclass("_result.py", "Counts"),
            spell_stored(counts, [](const auto& column) { return std::string(column.name) + ": int"; }));
}

TEST(Columns, HitsAsInputAreSpeltAlikeInCppProtobufAndPython) {
  const auto followed_by = [](Spellings columns, const std::string& flag) {
    columns.push_back(flag);
    return columns;
  };
  const Spellings names = followed_by(spell_stored(columns::kHitInput, kSpellName), "from_beam_spot");
  EXPECT_EQ(members_of_struct("event.h", "HitInput"), names);
  EXPECT_EQ(fields_of_message("HitInput"),
            followed_by(spell_stored(columns::kHitInput, kSpellPackedField), "bool from_beam_spot = 8"));
  Spellings in_python = fields_of_dataclass("_event.py", "HitInput");
  for (std::string& field : in_python) field.erase(field.find(':'));
  EXPECT_EQ(in_python, names);
}

}  // namespace
}  // namespace pixeltrack::test
