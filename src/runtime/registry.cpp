#include "runtime/registry.hpp"

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "schemes/families.hpp"

namespace tensorkem {
namespace {

constexpr size_t kLongestName = 64;

std::string folded(std::string_view name) {
  std::string letters = lower_case(name.substr(0, kLongestName));
  std::erase_if(letters, [](char c) { return c == '-' || c == '_'; });
  return letters;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

const SchemeList& all_schemes() {
  // Never destroyed, since other threads may still be at work when the process exits.
  static const SchemeList& schemes = *[] {
    auto list = std::make_unique<SchemeList>();
    for (const auto add : kFamilies) add(*list);
    return list.release();
  }();
  return schemes;
}

const Scheme& find_scheme(std::string_view name) {
  const std::string wanted = folded(name);
  const auto distance = [&](const auto& scheme) {
    return edit_distance(wanted, folded(scheme->description().name));
  };
  const auto& nearest =
      *std::min_element(all_schemes().begin(), all_schemes().end(),
                        [&](const auto& a, const auto& b) { return distance(a) < distance(b); });
  if (distance(nearest) != 0) {
    fail(TKEM_UNKNOWN_SCHEME, "unknown scheme ", in_quotes(name), "; did you mean ",
         nearest->description().name, "?");
  }
  return *nearest;
}

}  // namespace tensorkem
