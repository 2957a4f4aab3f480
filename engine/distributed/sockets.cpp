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

/// What a name stands for.
struct Lookup {
  Lookup(const std::string& host, int port, int socket_type) {
    const addrinfo wanted{.ai_socktype = socket_type};
    addrinfo* first = nullptr;
    error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first);
    found.reset(first);
  }

  std::unique_ptr<addrinfo, void (*)(addrinfo*)> found{nullptr, freeaddrinfo};
  int error = 0;
};

struct NumericAddress {
  std::string host;
  std::string port;
};

NumericAddress numeric(const sockaddr* address, socklen_t length) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {.host = host.data(), .port = port.data()};
}

NumericAddress bound_address(int socket) {
  sockaddr_storage storage{};
  auto* own = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  return getsockname(socket, own, &length) == 0 ? numeric(own, length) : NumericAddress();
}

/// Empty if there is no route.
std::string own_address_for(const addrinfo& target) {
  // Connecting a datagram socket only chooses the route.
  const int probe = socket(target.ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  std::string own = connect(probe, target.ai_addr, target.ai_addrlen) == 0 ? bound_address(probe).host : "";
  close(probe);
  return own;
}

}  // namespace

Listener listen_on_loopback(int port) {
  return listen_on("127.0.0.1", port);
}

Listener listen_on(const std::string& address, int port) {
  const Lookup own(address, port, SOCK_STREAM);
  if (!own.found) throw Error(concat("cannot listen on ", address, ": ", gai_strerror(own.error)));
  const int listener = socket(own.found->ai_family, SOCK_STREAM, 0);
  const int yes = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  if (bind(listener, own.found->ai_addr, own.found->ai_addrlen) != 0 || listen(listener, SOMAXCONN) != 0) {
    const std::string reason = std::generic_category().message(errno);
    close(listener);
    throw Error(concat("cannot listen on ", address, ':', port, ": ", reason,
                       port != 0 ? "; set MASTER_PORT to a free port" : ""));
  }
  return {.socket = listener, .port = std::stoi(bound_address(listener).port)};
}

bool resolves_to(const std::string& host, const std::string& address) {
  const Lookup lookup(host, 0, SOCK_STREAM);
  for (const addrinfo* each = lookup.found.get(); each != nullptr; each = each->ai_next) {
    if (numeric(each->ai_addr, each->ai_addrlen).host == address) return true;
  }
  return false;
}

std::string address_towards(const std::string& host) {
  const auto [found, error] = Lookup(host, 9, SOCK_DGRAM);
  // IPv4 first, since all ranks must end up with the same family.
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* target = found.get(); target != nullptr; target = target->ai_next) {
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
