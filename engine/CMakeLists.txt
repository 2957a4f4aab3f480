# One static library for each folder. USES lists the earlier folders that it may include. HOT_LOOPS marks a folder
# whose own code works on pixels or on whole files. Folders with the same UNIT are compiled as one, since they
# instantiate the same templates.
function(engine_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOT_LOOPS" "UNIT" "USES;PRIVATE;SOURCES")
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS ${name}/*.cpp)
  endif()
  set(target engine_${name})
  if(arg_UNIT)
    set(target engine_${arg_UNIT}_unit)
  endif()
  if(NOT TARGET ${target})
    add_library(${target} STATIC)
    target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}")
    # spdlog first: PyTorch's wheel has fmt headers too, which need not be the ones that spdlog was built with.
    target_link_libraries(${target} PUBLIC spdlog::spdlog dtengine::sdk nlohmann_json::nlohmann_json)
    target_precompile_headers(${target} REUSE_FROM dtengine_precompiled)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
    if(NOT arg_HOT_LOOPS)
      optimize_lightly(${target})
    endif()
  endif()
  if(arg_UNIT)
    add_library(engine_${name} ALIAS ${target})
  endif()
  target_sources(${target} PRIVATE ${arg_SOURCES})
  foreach(folder IN LISTS arg_USES)
    get_target_property(used engine_${folder} NAME)
    if(NOT used STREQUAL target)
      target_link_libraries(${target} PUBLIC ${used})
    endif()
  endforeach()
  target_link_libraries(${target} PRIVATE ${arg_PRIVATE})
endfunction()

if(TARGET torch_cuda)
  set(cuda_source cuda/present.cpp)
else()
  set(cuda_source cuda/absent.cpp)
endif()

engine_library(util HOT_LOOPS PRIVATE boost_dll plain::utf8proc simdjson::simdjson Iconv::Iconv)
engine_library(images HOT_LOOPS USES util
  PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB GIF::GIF plain::openjp2 plain::tiff plain::webp plain::webpdemux
          plain::exif plain::utf8proc Freetype::Freetype
          $<TARGET_NAME_IF_EXISTS:avif>)
if(TARGET avif)
  target_compile_definitions(engine_images PRIVATE DTENGINE_HAS_LIBAVIF)
endif()
engine_library(config USES util PRIVATE yaml-cpp::yaml-cpp)
engine_library(plugins USES util PRIVATE boost_dll)
# Out of LibTorch's reach: pip's wheel has the headers of another protobuf.
add_library(engine_protobuf STATIC runlog/protobuf_field.cpp onnx/model_file.cpp)
target_include_directories(engine_protobuf PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(engine_protobuf PRIVATE protobuf::libprotobuf ONNX::onnx)
file(GLOB runlog_sources CONFIGURE_DEPENDS runlog/*.cpp)
list(FILTER runlog_sources EXCLUDE REGEX protobuf_field)
engine_library(runlog UNIT records USES util config PRIVATE Crc32c::crc32c engine_protobuf SOURCES ${runlog_sources})
engine_library(report UNIT records USES util config runlog)
engine_library(download UNIT records USES util runlog PRIVATE cpr::cpr CURL::libcurl)
engine_library(tracking UNIT records USES util config runlog report download PRIVATE Threads::Threads cpr::cpr)
file(GLOB_RECURSE onnx_sources CONFIGURE_DEPENDS onnx/*.cpp)
list(FILTER onnx_sources EXCLUDE REGEX model_file)
engine_library(onnx USES util PRIVATE Crc32c::crc32c engine_protobuf SOURCES ${onnx_sources})
engine_library(cuda SOURCES ${cuda_source} PRIVATE nccl_headers)
engine_library(device USES util cuda)
engine_library(distributed USES util runlog cuda device PRIVATE Threads::Threads)
engine_library(datasets HOT_LOOPS USES util images config
  PRIVATE ZLIB::ZLIB pugixml::pugixml simdjson::simdjson absl::strings LibArchive::LibArchive)
engine_library(transforms HOT_LOOPS USES util images)
engine_library(data HOT_LOOPS USES util images device PRIVATE Threads::Threads Crc32c::crc32c)
engine_library(optim UNIT network USES util)
engine_library(checkpoint USES util PRIVATE Crc32c::crc32c ZLIB::ZLIB)
engine_library(model UNIT network USES util config runlog download transforms checkpoint)
engine_library(zcls UNIT tools USES util config)
engine_library(profile UNIT network USES util)
engine_library(experiment UNIT commands
  USES util images config plugins runlog tracking device distributed datasets transforms data optim checkpoint model
  PRIVATE Crc32c::crc32c)
engine_library(infer UNIT commands USES util images config runlog onnx device distributed datasets data model experiment)
engine_library(eval UNIT commands USES util images runlog device distributed data model experiment infer PRIVATE absl::strings)
engine_library(train UNIT commands
  USES util images config plugins runlog report tracking device distributed data optim checkpoint model profile experiment infer eval)
engine_library(bench UNIT tools USES util runlog distributed profile experiment infer train)
engine_library(contracts UNIT tools
  USES util images config runlog device data optim model experiment infer eval train PRIVATE Threads::Threads)

set_source_files_properties(device/versions.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS "DTENGINE_VERSION=\"${PROJECT_VERSION}\"")

# See distributed/gloo_declarations.h.
set(gloo_stand_ins "${CMAKE_CURRENT_BINARY_DIR}/gloo_stand_ins")
foreach(header IN ITEMS algorithm.h common/error.h context.h rendezvous/store.h transport/device.h)
  file(CONFIGURE OUTPUT "${gloo_stand_ins}/gloo/${header}"
       CONTENT "#include \"engine/distributed/gloo_declarations.h\"\n")
endforeach()
set_source_files_properties(distributed/gloo_backend.cpp PROPERTIES INCLUDE_DIRECTORIES "${gloo_stand_ins}")
