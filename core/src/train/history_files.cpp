#include "history_files.hpp"

#include <boost/crc.hpp>
#include <filesystem>
#include <fstream>

#include "kiln/base/text.hpp"
#include "kiln/io/bytes.hpp"

// TensorBoard's file is TFRecords of TensorFlow's Event message. Its seven fields in use are written directly, which
// spares the core a protobuf library.
namespace kiln::detail {
namespace {

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string field(unsigned number, std::int64_t value) {
  return varint(number << 3U) + varint(static_cast<std::uint64_t>(value));
}
std::string field(unsigned number, double value) {
  return varint(number << 3U | 1U) + little_endian_bytes(std::bit_cast<std::uint64_t>(value), 8);
}
std::string field(unsigned number, const std::string& bytes) {
  return varint(number << 3U | 2U) + varint(bytes.size()) + bytes;
}
std::string field(unsigned number, float value) {
  return varint(number << 3U | 5U) + little_endian_bytes(std::bit_cast<std::uint32_t>(value), 4);
}

std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> castagnoli;
  castagnoli.process_bytes(bytes.data(), bytes.size());
  return bytes + little_endian_bytes(std::rotr(castagnoli.checksum(), 15) + 0xA282EAD8U, 4);
}

std::string record(const std::string& event) {
  return with_checksum(little_endian_bytes(event.size(), 8)) + with_checksum(event);
}

std::string scalar(const std::string& tag, double value) {
  return field(1, field(1, valid_utf8(tag)) + field(2, static_cast<float>(value)));
}

std::string event_of(const train::EpochReport& epoch, const std::string& split, double time) {
  std::string summary = scalar("train/loss", epoch.train_loss) + scalar("train/lr", epoch.lr);
  for (const auto& [name, score] : epoch.validation) summary += scalar(text("{}/{}", split, name), score);
  return record(field(1, time) + field(2, epoch.step) + field(5, summary));
}

void append_to(const std::string& path, std::string_view bytes) {
  std::ofstream file(std::filesystem::path(path), std::ios::app | std::ios::binary);
  file << bytes << std::flush;
  require(file.good(), "{}: cannot write the file", path);
}

/// A resumed run finds the start of its `bytes` there already, unless it has taken an epoch back.
void bring_up_to(const std::string& path, std::string_view bytes) {
  const std::string present = std::filesystem::exists(path) ? io::read_file(path) : "";
  if (present.empty() || !bytes.starts_with(present))
    io::write_file(path, bytes);
  else
    append_to(path, bytes.substr(present.size()));
}

}  // namespace

void HistoryFiles::update(const train::RunFolder& folder, const std::vector<std::string>& lines,
                          const std::string& split, double start_time) {
  const bool is_one_more = epochs_written_ > 0 && lines.size() == epochs_written_ + 1 &&
                           std::filesystem::exists(folder.metrics_file()) &&
                           std::filesystem::exists(folder.events_file());
  std::string metrics;
  std::string events;
  if (!is_one_more) {
    time_ = start_time;
    events = record(field(1, start_time) + field(3, std::string("brain.Event:2")));
  }
  for (const std::string& line : std::span(lines).subspan(is_one_more ? epochs_written_ : 0)) {
    const auto epoch = train::EpochReport::from_json(Json::parse(line), split);
    metrics += line + '\n';
    events += event_of(epoch, split, time_ += epoch.seconds);
  }
  const auto write = is_one_more ? append_to : bring_up_to;
  write(folder.metrics_file(), metrics);
  write(folder.events_file(), events);
  epochs_written_ = lines.size();
}

}  // namespace kiln::detail
