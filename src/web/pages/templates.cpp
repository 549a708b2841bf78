#include "web/pages/templates.hpp"

#include <fmt/format.h>

#include <deque>
#include <kainjow/mustache.hpp>
#include <map>

#include "warpmark/error.hpp"
#include "web/assets.hpp"

namespace warpmark::web {
namespace {

namespace mustache = kainjow::mustache;

// Converts only the values that a template names, which are few of a view's.
class DocumentContext : public mustache::basic_context<std::string> {
 public:
  explicit DocumentContext(const Document& view) : frames_{{&view}} {}

  // The library pushes either what it has just looked up, or an item of a list that it is walking.
  void push(const mustache::data* data) override {
    Frame& outer = frames_.front();
    const bool is_item = outer.found->is_array() && !outer.found->empty();
    frames_.push_front(
        {is_item ? &(*outer.found)[data - outer.converted.list_value().data()] : outer.found});
  }
  void pop() override { frames_.pop_front(); }

  const mustache::data* get(const std::string& name) const override {
    Frame& frame = frames_.front();
    const std::string_view text = name;
    std::size_t bar = text.find('|');
    frame.found = &look_up(text.substr(0, bar));
    while (bar != std::string::npos) {
      const std::size_t start = bar + 1;
      bar = text.find('|', start);
      frame.computed = filtered(*frame.found, text.substr(start, bar - start));
      frame.found = &frame.computed;
    }
    frame.converted = converted(*frame.found);
    return &frame.converted;
  }

  // They are pasted in when a template is loaded: the library would parse one at each use.
  const mustache::data* get_partial(const std::string& /*name*/) const override { return nullptr; }

 private:
  // A section being rendered, and the last name looked up inside it.
  struct Frame {
    const Document* value;
    const Document* found = nullptr;
    Document computed;
    mustache::data converted{false};
  };

  [[nodiscard]] const Document& look_up(std::string_view path) const {
    static const Document kNothing;
    if (path == ".") return *frames_.front().value;
    const std::string_view first = path.substr(0, path.find('.'));
    for (const Frame& frame : frames_) {
      for (const auto& [key, value] : members_of(*frame.value)) {
        if (key == first) return first == path ? value : field(value, path.substr(key.size() + 1));
      }
    }
    return kNothing;
  }

  static mustache::data converted(const Document& value) {
    if (value.is_array()) return mustache::list(value.size(), mustache::data(true));
    if (value.is_object()) return !value.empty();
    if (value.is_boolean()) return is_true(value);
    const std::string text = to_plain_text(value);
    return text.empty() ? mustache::data(false) : mustache::data(text);
  }

  mutable std::deque<Frame> frames_;  // The innermost first.
};

std::string with_partials(std::string_view name) {
  const auto file = asset(fmt::format("{}.html", name));
  if (!file) throw Error(fmt::format("there is no template {}", name));
  std::string text;
  std::string_view rest = *file;
  for (std::size_t start = 0; (start = rest.find("{{>")) != std::string::npos;) {
    const std::size_t end = rest.find("}}", start);
    text += rest.substr(0, start);
    text += with_partials(rest.substr(start + 3, end - start - 3));
    rest.remove_prefix(end + 2);
  }
  return text += rest;
}

std::map<std::string, mustache::mustache, std::less<>> load_templates() {
  std::map<std::string, mustache::mustache, std::less<>> templates;
  for (const EmbeddedFile& file : embedded_site()) {
    if (!file.name.ends_with(".html") || file.name.starts_with('_')) continue;
    const std::string name(file.name.substr(0, file.name.rfind('.')));
    const auto& parsed = templates.emplace(name, with_partials(name)).first->second;
    if (!parsed.is_valid()) throw Error(fmt::format("{}: {}", file.name, parsed.error_message()));
  }
  return templates;
}

}  // namespace

std::string render(std::string_view template_name, const Document& view) {
  // Rendering is not const, but writes only on a fault in a partial or lambda, and we pass neither.
  static auto templates = load_templates();
  DocumentContext context(view);
  return templates.at(std::string(template_name)).render(context);
}

}  // namespace warpmark::web
