#include "tools/datrun/event_loop.h"

#include <map>
#include <utility>  // before Asio, which uses std::exchange without it

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace redat::datrun {

namespace asio = boost::asio;
using boost::system::error_code;
using Descriptor = asio::posix::stream_descriptor;

struct EventLoop::Parts {
  ~Parts() {
    for (auto& borrowed : descriptors) borrowed.second.release();
  }

  void await_signal() {
    signals.async_wait([this](error_code error, int signal) {
      if (error) return;
      await_signal();
      signal_handler(signal);
    });
  }

  asio::io_context context{1};
  asio::signal_set signals{context};
  std::function<void(int)> signal_handler;
  std::map<int, Descriptor> descriptors;
};

EventLoop::EventLoop() : parts_(std::make_unique<Parts>()) {}

EventLoop::~EventLoop() = default;

void EventLoop::post(Task task) { asio::post(parts_->context, std::move(task)); }

void EventLoop::after(std::chrono::milliseconds delay, Task task) {
  const std::chrono::milliseconds slice = std::min(delay, std::chrono::milliseconds(500));
  const auto timer = std::make_shared<asio::steady_timer>(parts_->context, slice);
  timer->async_wait([this, timer, rest = delay - slice, task = std::move(task)](error_code error) {
    if (!error) rest.count() > 0 ? after(rest, task) : task();
  });
}

void EventLoop::when(int fd, Ready ready, Task task) {
  Descriptor& descriptor = parts_->descriptors.try_emplace(fd, parts_->context, fd).first->second;
  descriptor.async_wait(ready == Ready::to_read ? Descriptor::wait_read : Descriptor::wait_write,
                        [task = std::move(task)](error_code error) {
                          if (error == asio::error::operation_aborted) return;
                          if (error) throw boost::system::system_error(error, "cannot watch a descriptor");
                          task();
                        });
}

void EventLoop::forget(int fd) {
  if (auto borrowed = parts_->descriptors.extract(fd)) borrowed.mapped().release();
}

void EventLoop::on_signals(const std::vector<int>& signals, std::function<void(int)> handler) {
  for (const int signal : signals) parts_->signals.add(signal);
  parts_->signal_handler = std::move(handler);
  parts_->await_signal();
}

void EventLoop::run() { parts_->context.run(); }

void EventLoop::stop() { parts_->context.stop(); }

}  // namespace redat::datrun
