cmake_minimum_required(VERSION 3.21)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(dimmer C)
set(CMAKE_EXECUTABLE_SUFFIX .elf)

include_directories(Core/Inc)
add_compile_options(-mcpu=cortex-m4 -mthumb -fdata-sections -ffunction-sections -Wall -Wextra)
add_link_options(-mcpu=cortex-m4 -mthumb -nostartfiles --specs=nano.specs -Wl,--gc-sections
  -T${CMAKE_SOURCE_DIR}/STM32F401RETx_FLASH.ld)

set(shared Core/Src/bar.c Core/Src/board.c Core/Src/startup.c)
if(TESTS)
  add_executable(tests Tests/test_bar.c Unity/src/unity.c ${shared})
  target_include_directories(tests PRIVATE Unity/src)
else()
  add_executable(dimmer Core/Src/main.c ${shared})
endif()
