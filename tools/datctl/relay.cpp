#include "tools/datctl/relay.h"

#include <poll.h>

#include <vector>

namespace redat::datctl {
namespace {

constexpr size_t kMostUnsent = size_t{1} << 18;

// Removes from `text` what a non-blocking descriptor takes now. False if it will never take more.
bool write_some(int descriptor, std::string& text) {
  const ssize_t size = text.empty() ? 0 : write(descriptor, text.data(), text.size());
  if (size > 0) text.erase(0, static_cast<size_t>(size));
  return size >= 0 || errno == EAGAIN || errno == EINTR;
}

}  // namespace

bool read_some(int descriptor, std::string& text) {
  std::array<char, 65536> block;
  const ssize_t size = read(descriptor, block.data(), block.size());
  if (size > 0) text.append(block.data(), static_cast<size_t>(size));
  return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

Relay::Relay(int input, int output, Record::Kind kind) : input_(input), output_(output), kind_(kind) {
  for (const int stream : {input, output}) fcntl(stream, F_SETFL, fcntl(stream, F_GETFL) | O_NONBLOCK);
}

bool Relay::turn(std::array<int, 2> others, const std::function<void(const Record&)>& greeted) {
  std::vector<pollfd> ready;
  ready.reserve(ends_.size() + 4);
  const int room = unsent_.size() < kMostUnsent ? POLLIN : 0;
  for (const auto& [host, end] : ends_)
    ready.push_back({end.socket.get(), static_cast<short>(room | (end.unwritten.empty() ? 0 : POLLOUT)), 0});
  for (const int readable : {input_, others[0], others[1]}) ready.push_back({readable, POLLIN, 0});
  ready.push_back({unsent_.empty() ? -1 : output_, POLLOUT, 0});
  poll(ready.data(), ready.size(), -1);

  auto state = ready.begin();
  for (auto entry = ends_.begin(); entry != ends_.end(); ++state) {
    const bool open = state->revents == 0 || serve(entry->first, entry->second, state->revents);
    if (!open) send({Record::Kind::status, entry->first});
    entry = open ? std::next(entry) : ends_.erase(entry);
  }
  // A far end that no longer reads has ended, and the input will tell of it.
  if (!write_some(output_, unsent_)) unsent_.clear();
  return (state->revents == 0 || take_input(greeted)) && !(ends_.empty() && unsent_.empty());
}

bool Relay::serve(size_t host, End& end, short events) {
  std::string bytes;
  if (events != POLLOUT && !read_some(end.socket.get(), bytes)) return false;
  for (size_t at = 0; at < bytes.size(); at += datrun::kLongestReport)
    send({kind_, host, bytes.substr(at, datrun::kLongestReport)});
  return write_some(end.socket.get(), end.unwritten);
}

bool Relay::take_input(const std::function<void(const Record&)>& greeted) {
  std::string bytes;
  const bool open = read_some(input_, bytes);
  records_.append(bytes);
  while (const std::optional<Record> record = records_.next()) {
    const auto end = ends_.find(record->host);
    if (end == ends_.end()) continue;  // srun gives every host the same input
    if (record->kind == Record::Kind::hello) {
      greeted(*record);
    } else if (record->kind == Record::Kind::status) {
      ends_.erase(end);
    } else {
      end->second.unwritten += record->text;
    }
  }
  return open;
}

}  // namespace redat::datctl
