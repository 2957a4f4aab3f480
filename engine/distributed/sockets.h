#pragma once

#include <string>

namespace dtengine {

struct Listener {
  int socket = -1;
  int port = 0;
};

/// A socket that only this machine can reach, which a child process inherits. Port 0 takes a free one.
Listener listen_on_loopback(int port);

/// A socket on the one interface that has `address`, which is numeric.
Listener listen_on(const std::string& address, int port);

/// Whether `host`, a name or an address, stands for that numeric address.
bool resolves_to(const std::string& host, const std::string& address);

/// This machine's own address on the way to `host`. Sends nothing. Throws InputError if there is no way.
std::string address_towards(const std::string& host);

bool is_loopback(const std::string& address);

std::string host_name();

}  // namespace dtengine
