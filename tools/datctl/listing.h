// A list from every server, which may have a million items.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "tools/admin/first_failure.h"
#include "tools/datctl/api.h"

namespace redat::datctl {

// Keeps the items as they were on the wire, in a fifth of the memory of their messages. Nothing is printed
// before all have come, so a server that fails halfway adds neither half a list nor broken JSON.
class Listing {
 public:
  // Gives an item's place among those of other servers. Without one, the list goes server by server. Items
  // with the same answer are listed once.
  using Order = std::function<admin::Occurrence(const google::protobuf::Message& item)>;

  template <class Response, class Request>
  static Listing fetch(Session& session, const Selection& selection, Request request,
                       const Order& order = {}) {
    *request.mutable_filter() = to_filter(selection);
    Listing all(Response::default_instance());
    for (auto& part : session.collect<Listing>([&](const Client& client) {
           Listing one(Response::default_instance());
           each_page<Response>(session, client, request, [&](const Response& page) {
             one.add(page, order);
             one.add_warnings(page.warnings());
           });
           return one;
         })) {
      if (part) all.append(std::move(*part));
    }
    if (order) all.sort();
    return all;
  }

  // Visits the items in order, and frees each.
  template <class Item>
  void drain(const std::function<void(const Item&)>& visit) {
    for (Item item; !items_.empty(); items_.pop_front()) {
      std::ignore = item.ParseFromString(items_.front().bytes);
      visit(item);
    }
  }
  // As json_line() would print one response with every item.
  void print_json() const;

 private:
  struct Packed {
    admin::Occurrence place;
    std::string bytes;
  };

  // The first field of such a response has the items.
  explicit Listing(const google::protobuf::Message& response) : response_(&response) {}
  void add(const google::protobuf::Message& page, const Order& order);
  void add_warnings(const google::protobuf::RepeatedPtrField<std::string>& warnings);
  void append(Listing other);
  void sort();

  const google::protobuf::Message* response_;
  std::deque<Packed> items_;
  std::vector<std::string> warnings_;
};

}  // namespace redat::datctl
