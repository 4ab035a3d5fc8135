/* One configuration for every port that the tests build. The kernel itself is fetched when they run. */
#pragma once

#define configCPU_CLOCK_HZ 16000000
#define configTICK_RATE_HZ 1000
#define configTICK_TYPE_WIDTH_IN_BITS TICK_TYPE_WIDTH_32_BITS
#define configUSE_PREEMPTION 1
#define configMAX_PRIORITIES 5
#define configMINIMAL_STACK_SIZE 128
#define configUSE_MUTEXES 1
#define configUSE_RECURSIVE_MUTEXES 1
#define configUSE_COUNTING_SEMAPHORES 1
#define configUSE_IDLE_HOOK 0
#define configUSE_TICK_HOOK 0
#define configUSE_MALLOC_FAILED_HOOK 1
#define configCHECK_HANDLER_INSTALLATION 0
#define configQUEUE_REGISTRY_SIZE 4
#define configKERNEL_INTERRUPT_PRIORITY 0xF0
#define configMAX_SYSCALL_INTERRUPT_PRIORITY 0x40
#define INCLUDE_vTaskDelay 1
#define INCLUDE_vTaskDelete 1
#define INCLUDE_vTaskSuspend 1
#define INCLUDE_uxTaskGetStackHighWaterMark 1

#ifndef configTOTAL_HEAP_SIZE
#define configTOTAL_HEAP_SIZE 12288
#define configCHECK_FOR_STACK_OVERFLOW 2
#endif

#ifdef NEIGHBOURS
#define configSUPPORT_STATIC_ALLOCATION 1
#define configKERNEL_PROVIDED_STATIC_MEMORY 1
#endif

#ifdef WITH_MPU
#undef configTOTAL_HEAP_SIZE
#define configTOTAL_HEAP_SIZE 16000
#define configUSE_MPU_WRAPPERS_V1 0
#define configSYSTEM_CALL_STACK_SIZE 128
#define configPROTECTED_KERNEL_OBJECT_POOL_SIZE 20
#define configENFORCE_SYSTEM_CALLS_FROM_KERNEL_ONLY 1
#define configALLOW_UNPRIVILEGED_CRITICAL_SECTIONS 0
#endif

/* Changes the layout of tasks and queues. */
#ifdef WIDE_LAYOUT
#define configUSE_TRACE_FACILITY 1
#define configRECORD_STACK_HIGH_ADDRESS 1
#define configUSE_LIST_DATA_INTEGRITY_CHECK_BYTES 1
#define configMAX_TASK_NAME_LEN 24
#endif

/* For the Armv6-M and Armv8-M ports. */
#ifdef WITH_MPU
#define configENABLE_MPU 1
#else
#define configENABLE_MPU 0
#endif
#ifdef WITH_TRUSTZONE
#define configENABLE_TRUSTZONE 1
#define configMINIMAL_SECURE_STACK_SIZE 256
#define secureconfigTOTAL_HEAP_SIZE 4096
#else
#define configENABLE_TRUSTZONE 0
/* With an MPU it runs on an STM32 whose TrustZone is off, and otherwise in the Secure state of QEMU's board. */
#define configRUN_FREERTOS_SECURE_ONLY (!configENABLE_MPU)
#endif
#ifdef __ARM_FP
#define configENABLE_FPU 1
#else
#define configENABLE_FPU 0
#endif

#define configASSERT(condition) if (!(condition)) { portDISABLE_INTERRUPTS(); for (;;) {} }

#if __ARM_ARCH == 7
#define vPortSVCHandler SVC_Handler
#define xPortPendSVHandler PendSV_Handler
#define xPortSysTickHandler SysTick_Handler
#endif
