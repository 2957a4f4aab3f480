#include "engine/distributed/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

/// Empty if there is no route.
std::string own_address_for(const addrinfo& target) {
  // Connecting a datagram socket only chooses the route.
  const int probe = socket(target.ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sockaddr_storage storage{};
  auto* own = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  std::array<char, NI_MAXHOST> text{};
  if (connect(probe, target.ai_addr, target.ai_addrlen) == 0 && getsockname(probe, own, &length) == 0) {
    getnameinfo(own, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  }
  close(probe);
  return text.data();
}

}  // namespace

Listener listen_on_loopback(int port) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int yes = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  if (bind(listener, generic, length) != 0 || listen(listener, SOMAXCONN) != 0 ||
      getsockname(listener, generic, &length) != 0) {
    const std::string reason = std::generic_category().message(errno);
    close(listener);
    throw Error(concat("cannot listen on 127.0.0.1:", port, ": ", reason,
                       port != 0 ? "; set MASTER_PORT to a free port" : ""));
  }
  return {.socket = listener, .port = ntohs(address.sin_port)};
}

std::string address_towards(const std::string& host) {
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), "9", &wanted, &found);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  // IPv4 first, since all ranks must end up with the same family.
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* target = found; target != nullptr; target = target->ai_next) {
      std::string address = target->ai_family == family ? own_address_for(*target) : "";
      if (!address.empty()) return address;
    }
  }
  throw InputError(concat("cannot reach '", host,
                          "', where the ranks meet: ", error != 0 ? gai_strerror(error) : "there is no route",
                          "; set MASTER_ADDR to an address of rank 0's machine"));
}

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace dtengine
