// What earlier releases did with no option for it. A stored config gets the options that ask for the same.
#pragma once

#include <string>

#include "dtengine/value.h"

namespace dtengine {

void write_in_behaviour_of_0_1(Value& stored);
void write_in_behaviour_of_0_2(Value& stored);

/// How that release misread some files of the named data set, in a way that no option repeats; or empty.
std::string former_misreading(const std::string& release, const std::string& dataset);

}  // namespace dtengine
