#include <fmt/format.h>

#include "cli/index_output.hpp"
#include "web/http/server.hpp"
#include "web/site.hpp"

namespace warpmark {

#ifdef WARPMARK_NO_SITE
int serve_command(Arguments /*arguments*/) {
  throw Error(
      "this build has no site: install cpp-httplib and Kainjow's Mustache, and build again");
}
#else
int serve_command(Arguments arguments) {
  const Flags flags = parse_flags(
      {"warpmark serve",
       "Serve the index as a web site and a JSON API, until interrupted.",
       {{"port", FlagKind::kValue, "default 8047; 0 takes a free one"},
        {"host", FlagKind::kValue, "the address to listen on (default 127.0.0.1)"},
        {"allow-host", FlagKind::kList, "names of this server, besides localhost"},
        {"allow-origin", FlagKind::kList, "other sites whose scripts may call the API, or '*'"},
        {"rate-limit", FlagKind::kValue, "requests a second from one address (default 500)"},
        {"cache-mib", FlagKind::kValue, "memory for replies that may be asked again (default 128)"},
        index_flag()}},
      arguments);
  const std::string host = flags.text("host", "127.0.0.1");
  const auto port = flags.integer("port", 8047);
  const auto cache_mib = flags.integer("cache-mib", 128);
  if (host.empty()) throw InputError("--host must be an address or a name");
  if (port > 65535) throw InputError("--port must be at most 65535");
  if (cache_mib > 65536) throw InputError("--cache-mib must be at most 65536");

  web::AccessRules rules{flags.list("allow-host"), flags.list("allow-origin"),
                         flags.integer("rate-limit", 500, 1)};
  rules.hosts.push_back(host);
  const std::filesystem::path file = index::index_path(flags.text("index"));
  web::Site site(file, std::move(rules), cache_mib << 20);
  web::serve_http(
      host, static_cast<int>(port),
      {std::bind_front(&web::Site::answer, &site), std::bind_front(&web::Site::refuse, &site)},
      [&](int bound) {
        const bool is_ipv6 = host.find(':') != std::string::npos;
        print_out(fmt::format("Serving {} at http://{}:{}/\n", file.string(),
                              is_ipv6 ? "[" + host + "]" : host, bound));
      });
  return kExitFine;
}
#endif

}  // namespace warpmark
