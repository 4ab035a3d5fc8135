// Jobs for an STM32F405 at 168 MHz, simulated by us or by QEMU. The build names one as JOB, and gives its AMOUNT.
// The program prints the job's result on USART1, and then asks for a reset.
#include "compute.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define RCC_CR REGISTER(0x40023800)
#define RCC_PLLCFGR REGISTER(0x40023804)
#define RCC_CFGR REGISTER(0x40023808)
#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_APB2ENR REGISTER(0x40023844)
#define FLASH_ACR REGISTER(0x40023C00)
#define GPIOA_MODER REGISTER(0x40020000)
#define GPIOA_AFRH REGISTER(0x40020024)
#define USART_SR REGISTER(0x40011000)
#define USART_DR REGISTER(0x40011004)
#define USART_BRR REGISTER(0x40011008)
#define USART_CR1 REGISTER(0x4001100C)
#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define AIRCR REGISTER(0xE000ED0C)

enum { PLL_ON = 1 << 24, PLL_READY = 1 << 25, RECEIVED = 1 << 5, SENT = 1 << 6 };

static void start_clock_and_uart(void) {
  FLASH_ACR = 5;
  RCC_PLLCFGR = 7 << 24 | 168 << 6 | 8;
  RCC_CR |= PLL_ON;
  // QEMU has no RCC, and always runs at 168 MHz.
  for (int tries = 0; tries < 5000 && !(RCC_CR & PLL_READY); tries++) {}
  RCC_CFGR = 4 << 13 | 5 << 10 | 2;
  RCC_AHB1ENR |= 1;
  RCC_APB2ENR |= 1 << 4;
  GPIOA_AFRH |= 0x770;
  GPIOA_MODER |= 0xA << 18;
  USART_BRR = 84000000 / 115200;
  USART_CR1 = 1 << 13 | 1 << 3 | 1 << 2;
}

static void finish(uint32_t result) {
  for (int shift = 28; shift >= -4; shift -= 4) {
    USART_DR = shift < 0 ? '\n' : "0123456789abcdef"[result >> shift & 15];
    while (!(USART_SR & SENT)) {}
  }
  AIRCR = 0x05FA0004;
}

uint32_t computation(void) {
  NUMBER values[COUNT], product[COUNT];
  uint32_t seed = 1;
  for (uint32_t round = 0; round < AMOUNT; round++) seed = compute(seed, values, product);
  return seed;
}

// The amount of each other job is in milliseconds.
#ifdef SLEEPS
#include "FreeRTOS.h"
#include "task.h"

void vApplicationIdleHook(void) { __asm__ volatile("wfi"); }

static void blink(void *unused) {
  (void)unused;
  while (xTaskGetTickCount() < AMOUNT) vTaskDelay(100);
  finish(xTaskGetTickCount());
}

uint32_t kernel(void) {
  xTaskCreate(blink, "blink", 256, NULL, 1, NULL);
  vTaskStartScheduler();
  return 0;
}
#else
static volatile uint32_t ticks;

void SysTick_Handler(void) { ticks++; }

// A call, as HAL_GetTick is.
static __attribute__((noipa)) uint32_t now(void) { return ticks; }

static uint32_t start_tick(void) {
  SYST_RVR = 168000 - 1;
  SYST_CSR = 7;
  return now();
}

uint32_t asleep(void) {
  for (uint32_t start = start_tick(); now() - start < AMOUNT;) __asm__ volatile("wfi");
  return now();
}

uint32_t delay(void) {
  for (uint32_t start = start_tick(); now() - start < AMOUNT;) {}
  return now();
}

// Waits for a byte that never comes, as HAL_UART_Receive does.
uint32_t receive(void) {
  for (uint32_t start = start_tick(); !(USART_SR & RECEIVED) && now() - start < AMOUNT;) {}
  return now();
}
#endif

int main(void) {
  start_clock_and_uart();
  finish(JOB());
}
