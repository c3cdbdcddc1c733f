// Walks nvcc's container of device code. NVIDIA documents only the outermost wrapper, in fatbinary_section.h. The other
// layouts are as nvcc 13 writes them.
#include "tests/interpreter/fat_binary.h"

#include <elf.h>

#include <cstdint>
#include <cstring>

#include "tests/interpreter/fault.h"

namespace pixeltrack::ptx {
namespace {

struct Wrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const char* content;
};

struct ContentHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t bytes;
};

struct ImageHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t bytes;
};

/// A record of the section `.nv.info`.
struct Attribute {
  std::uint8_t format;
  std::uint8_t kind;
  std::uint16_t bytes;  ///< that follow, if the format says that any do
};

constexpr std::uint32_t kContentMagic = 0xBA55ED50;
constexpr std::uint16_t kPtxImage = 1;
constexpr std::uint8_t kFormatWithBytes = 4;
constexpr std::uint8_t kRegisterCount = 0x2F;  // followed by the index of a kernel's symbol, and by the count

template <class T>
T record_at(const char* place, std::size_t index = 0) {
  T record;
  std::memcpy(&record, place + index * sizeof(T), sizeof(T));
  return record;
}

std::map<std::string, int> read_registers(const char* elf) {
  const auto header = record_at<Elf64_Ehdr>(elf);
  const auto section = [&](std::size_t index) { return record_at<Elf64_Shdr>(elf + header.e_shoff, index); };
  std::map<std::string, int> registers;
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr info = section(index);
    if (std::string_view(elf + section(header.e_shstrndx).sh_offset + info.sh_name) != ".nv.info") continue;
    const Elf64_Shdr symbols = section(info.sh_link);
    for (const char* place = elf + info.sh_offset; place < elf + info.sh_offset + info.sh_size;) {
      const auto attribute = record_at<Attribute>(place);
      place += sizeof(Attribute);
      if (attribute.kind == kRegisterCount) {
        const auto symbol = record_at<Elf64_Sym>(elf + symbols.sh_offset, record_at<std::uint32_t>(place));
        registers[elf + section(symbols.sh_link).sh_offset + symbol.st_name] = record_at<int>(place, 1);
      }
      if (attribute.format == kFormatWithBytes) place += attribute.bytes;
    }
  }
  return registers;
}

}  // namespace

FatBinary read_fat_binary(const void* wrapper) {
  const char* place = static_cast<const Wrapper*>(wrapper)->content;
  const auto header = record_at<ContentHeader>(place);
  if (header.magic != kContentMagic) throw Fault("the device code has a layout that the interpreter does not know");
  place += header.header_bytes;
  FatBinary binary;
  for (const char* const end = place + header.bytes; place < end;) {
    const auto image = record_at<ImageHeader>(place);
    const std::string_view bytes(place + image.header_bytes, image.bytes);
    if (image.kind == kPtxImage) binary.ptx = bytes.substr(0, bytes.find('\0'));
    if (bytes.starts_with(ELFMAG)) binary.registers = read_registers(place + image.header_bytes);
    place = bytes.end();
  }
  if (binary.ptx.find(".version") == std::string_view::npos || binary.registers.empty()) {
    throw Fault("the device code lacks PTX or machine code, or is compressed");
  }
  return binary;
}

}  // namespace pixeltrack::ptx
