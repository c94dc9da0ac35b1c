#include "tools/datctl/listing.h"

#include <google/protobuf/reflection.h>

#include <algorithm>
#include <memory>
#include <set>

namespace redat::datctl {

using google::protobuf::Message;

void Listing::add(const Message& page, const Order& order) {
  const google::protobuf::FieldDescriptor* const list = page.GetDescriptor()->field(0);
  for (const Message& item : page.GetReflection()->GetRepeatedFieldRef<Message>(page, list))
    items_.push_back({order ? order(item) : admin::Occurrence(), item.SerializeAsString()});
}

// Each page of a server repeats some.
void Listing::add_warnings(const google::protobuf::RepeatedPtrField<std::string>& warnings) {
  const std::set<std::string> known(warnings_.begin(), warnings_.end());
  for (const std::string& warning : warnings) {
    if (!known.contains(warning)) warnings_.push_back(warning);
  }
}

void Listing::append(Listing other) {
  for (; !other.items_.empty(); other.items_.pop_front()) items_.push_back(std::move(other.items_.front()));
  warnings_.insert(warnings_.end(), other.warnings_.begin(), other.warnings_.end());
}

void Listing::sort() {
  std::set<admin::Occurrence> seen;
  std::erase_if(items_, [&](const Packed& item) { return !seen.insert(item.place).second; });
  std::ranges::stable_sort(items_, {}, [](const Packed& item) { return item.place.first; });
}

// The JSON printer builds a tree of 18 KB for each endpoint, and has a fixed cost for each call. So it gets a
// few items at a time, and their text is cut out of its result.
void Listing::print_json() const {
  constexpr size_t kItemsAtOnce = 200;
  const google::protobuf::Descriptor& type = *response_->GetDescriptor();
  const google::protobuf::Reflection& fields = *response_->GetReflection();
  const std::string opening = '"' + std::string(type.field(0)->name()) + "\":[";
  const auto first_item_in = [&](const std::string& json) { return json.find(opening) + opening.size(); };

  const std::unique_ptr<Message> response(response_->New());
  for (const std::string& warning : warnings_)
    fields.AddString(response.get(), type.FindFieldByName("warnings"), warning);
  const std::string frame = json_line(*response);
  print(frame.substr(0, first_item_in(frame)));
  for (size_t done = 0; done < items_.size(); done += kItemsAtOnce) {
    response->Clear();
    for (size_t i = done; i < std::min(done + kItemsAtOnce, items_.size()); ++i)
      std::ignore = fields.AddMessage(response.get(), type.field(0))->ParseFromString(items_[i].bytes);
    const std::string json = json_line(*response);
    const size_t start = first_item_in(json);
    print((done == 0 ? "" : ",") + json.substr(start, json.rfind("}]") + 1 - start));
  }
  print(frame.substr(first_item_in(frame)));
}

}  // namespace redat::datctl
