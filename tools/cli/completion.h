// Scripts that teach a shell the commands and their flags.
#pragma once

#include <string>
#include <vector>

namespace dtengine::cli {

struct FlagWords {
  std::string name;  ///< With its dashes.
  std::string help;
  bool takes_value = false;
  std::string choices;  ///< Between blanks. Without any, a value is completed as a file.
};

struct CommandWords {
  std::string name;
  std::string summary;
  std::vector<FlagWords> flags;
  std::string choices;  ///< Of its first argument.
};

std::string bash_completion(const std::vector<CommandWords>& commands);
std::string zsh_completion(const std::vector<CommandWords>& commands);

}  // namespace dtengine::cli
