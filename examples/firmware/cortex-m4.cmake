set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mthumb -mcpu=cortex-m4 -mfloat-abi=hard -O2 -ffunction-sections -Wall -Wextra")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
