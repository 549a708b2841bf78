/* The entry point of a user's own kernel, for `warpmark bench --kernel FILE`. */
#ifndef WARPMARK_KERNEL_H
#define WARPMARK_KERNEL_H

/* NOLINTBEGIN: this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum WarpmarkDType {
  WARPMARK_BFLOAT16,
  WARPMARK_FLOAT16,
  WARPMARK_FLOAT32,
  WARPMARK_FLOAT64,
  WARPMARK_FP8_E4M3,
  WARPMARK_FP8_E5M2,
  WARPMARK_INT32,
  WARPMARK_INT64,
  WARPMARK_UINT8
} WarpmarkDType;

typedef struct WarpmarkTensor {
  void* data;    /* NULL for an optional tensor that is left out */
  int32_t dtype; /* a WarpmarkDType */
  int32_t rank;
  int64_t shape[6];
  int64_t strides[6]; /* in elements */
} WarpmarkTensor;

/* `warpmark list ROUTINE` gives the order of the tensors and scalars. */
typedef struct WarpmarkCall {
  const char* routine;
  const WarpmarkTensor* tensors;
  const double* scalars;
  int32_t tensor_count;
  int32_t scalar_count;
  int32_t on_gpu; /* whether the tensors and the workspace are in device memory */
  void* stream;   /* the cudaStream_t to launch on */
  void* workspace;
  size_t workspace_bytes;
} WarpmarkCall;

/* Launches the work and returns NULL, or returns a message that says why it cannot. */
__attribute__((visibility("default"))) const char* warpmark_kernel(const WarpmarkCall* call);

/* Optional: the scratch memory that warpmark_kernel needs, which is zeroed once before the first
 * call. Only shapes, dtypes and scalars are set here. */
__attribute__((visibility("default"))) size_t warpmark_workspace_bytes(const WarpmarkCall* call);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
