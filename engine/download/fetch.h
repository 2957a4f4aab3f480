#pragma once

#include <array>
#include <string>

#include "engine/download/hub.h"

namespace dtengine {

/// What a repository calls its weights, in order of preference. An index lists the files of a sharded model.
inline constexpr std::array kHubWeightsNames = {"model.safetensors", "model.safetensors.index.json",
                                                "pytorch_model.bin", "pytorch_model.bin.index.json"};

/// An up-to-date copy of the weights at "https://..." or "hf://...". Throws InputError.
fs::path fetch_weights(const std::string& address, const DownloadCheck& check);

/// The copy of a file that lies beside weights on the Hub, or nothing if there is no such file. With
/// HF_HUB_OFFLINE, the cache stands for the repository. Throws InputError.
std::optional<fs::path> fetch_beside(const std::string& address, const std::string& name,
                                     const DownloadCheck& check, WithoutHub without_hub);

}  // namespace dtengine
