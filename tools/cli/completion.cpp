#include "tools/cli/completion.h"

#include "dtengine/text.h"

namespace dtengine::cli {
namespace {

/// For a description within single quotes, where zsh's completion gives brackets and colons a meaning.
std::string zsh_text(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '[' || letter == ']' || letter == ':') escaped += '\\';
    escaped += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return escaped;
}

std::string zsh_action(const std::string& choices) {
  return choices.empty() ? "_files" : "(" + choices + ")";
}

}  // namespace

std::string bash_completion(const std::vector<CommandWords>& commands) {
  std::string names;
  std::string cases;
  for (const CommandWords& command : commands) {
    names += command.name + ' ';
    std::string flags;
    for (const FlagWords& flag : command.flags) {
      flags += flag.name + ' ';
      if (!flag.choices.empty())
        cases += concat("    *,", command.name, ",", flag.name, ",*) words='", flag.choices, "' ;;\n");
    }
    cases += concat("    *,", command.name, ",*,-*) words='", flags, "' ;;\n");
    if (!command.choices.empty())
      cases += concat("    2,", command.name, ",*) words='", command.choices, "' ;;\n");
  }
  return concat("_dtengine() {\n  local word=${COMP_WORDS[COMP_CWORD]} words=\n",
                "  case $COMP_CWORD,${COMP_WORDS[1]},${COMP_WORDS[COMP_CWORD - 1]},$word in\n",
                "    1,*) words='", names, "--help --version' ;;\n", cases, "  esac\n",
                "  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n}\n",
                "complete -o default -F _dtengine dtengine\n");
}

std::string zsh_completion(const std::vector<CommandWords>& commands) {
  std::string names;
  std::string cases;
  for (const CommandWords& command : commands) {
    names += concat("    '", command.name, ":", zsh_text(command.summary), "'\n");
    cases += concat("    ", command.name, ") _arguments");
    for (const FlagWords& flag : command.flags) {
      cases += concat(" \\\n      '", flag.name, "[", zsh_text(flag.help), "]",
                      flag.takes_value ? ":value:" + zsh_action(flag.choices) : "", "'");
    }
    cases += concat(" \\\n      '1:argument:", zsh_action(command.choices), "' '*:file:_files' ;;\n");
  }
  return concat(
      "#compdef dtengine\n_dtengine() {\n  local -a subcommands=(\n", names, "  )\n",
      "  if (( CURRENT == 2 )); then\n    _describe command subcommands\n    return\n  fi\n",
      "  shift words\n  (( CURRENT-- ))\n  case $words[1] in\n", cases, "  esac\n}\n",
      "# As a file on fpath, this is the function's body. Otherwise it has been sourced.\n",
      "if [[ $funcstack[1] == _dtengine ]]; then _dtengine \"$@\"; else compdef _dtengine dtengine; fi\n");
}

}  // namespace dtengine::cli
