# `tools/dev package` builds this. It is the CPU build.
package:
  name: dtengine
  version: 0.3.0

source:
  path: ../..

build:
  number: 0
  script:
    - >-
      cmake -S . -B conda-build -G Ninja ${CMAKE_ARGS} -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_PREFIX_PATH="$PREFIX"
      -DCMAKE_BUILD_TYPE=Release -DDTENGINE_BUILD_TESTS=OFF
    - cmake --build conda-build --parallel "$CPU_COUNT"
    - cmake --install conda-build

requirements:
  build:
    - gxx_linux-64 14.*
    - sysroot_linux-64 2.28.*
    - cmake >=3.25
    - ninja
  host:
    - libtorch ==2.13.0 cpu_mkl*
    - libboost-headers
    - cli11 >=2.6
    - nlohmann_json >=3.11
    - fmt
    - spdlog
    - yaml-cpp >=0.8
    - libhwy >=1.2
    - libjpeg-turbo
    - libpng
    - libwebp-base
    - libtiff
    - giflib
    - openjpeg
    - libavif
    - libiconv
    - cpr
    - libcurl
    - libexif
    - freetype
    - font-ttf-dejavu-sans-mono
    - libabseil
    - libprotobuf
    - libonnx
    - onnxruntime-cpp >=1.17 *cpu
    - libarchive * lgpl*
    - libutf8proc
    - simdjson
    - pugixml
    - libcrc32c
    - zlib
  run:
    # Plugins are stamped with LibTorch's exact version.
    - libtorch ==2.13.0 cpu_mkl*
    # It is loaded at run time, and only to run an ONNX file.
    - onnxruntime-cpp >=1.17
    - __glibc >=2.28

tests:
  - script:
      - dtengine --version
      - dtengine run "$PREFIX/share/dtengine/configs/quickstart.yaml" "train.length=10 steps"
      - dtengine check "$PREFIX/share/dtengine/configs/quickstart.yaml" --preview sheet.png
      - dtengine export runs/quickstart --out quickstart.onnx
      - dtengine predict quickstart.onnx sheet.png
      - dtengine check-plugin "$PREFIX/lib/dtengine/plugins/repvgg_block.so"
      - test -f runs/quickstart/report.html
      - test -f "$PREFIX/lib/cmake/dtengine/dtengineConfig.cmake"

about:
  summary: A training engine for vision models
