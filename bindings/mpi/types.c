#include "bindings/mpi/types.h"

bool find_dtype(MPI_Datatype type, flocc_dtype *dtype) {
  /* The common ones first. */
  static const struct {
    MPI_Datatype type;
    flocc_dtype dtype;
  } known[] = {
      {MPI_FLOAT, FLOCC_F32},
      {MPI_DOUBLE, FLOCC_F64},
      {MPI_INT, FLOCC_I32},
      {MPI_BYTE, FLOCC_U8},
      {MPI_LONG, FLOCC_I64},
      {MPI_LONG_LONG, FLOCC_I64},
      {MPI_UNSIGNED, FLOCC_U32},
      {MPI_UNSIGNED_LONG, FLOCC_U64},
      {MPI_UNSIGNED_LONG_LONG, FLOCC_U64},
      {MPI_SHORT, FLOCC_I16},
      {MPI_UNSIGNED_SHORT, FLOCC_U16},
      {MPI_SIGNED_CHAR, FLOCC_I8},
      {MPI_UNSIGNED_CHAR, FLOCC_U8},
      {MPI_INT8_T, FLOCC_I8},
      {MPI_UINT8_T, FLOCC_U8},
      {MPI_INT16_T, FLOCC_I16},
      {MPI_UINT16_T, FLOCC_U16},
      {MPI_INT32_T, FLOCC_I32},
      {MPI_UINT32_T, FLOCC_U32},
      {MPI_INT64_T, FLOCC_I64},
      {MPI_UINT64_T, FLOCC_U64},
      {MPI_C_BOOL, FLOCC_BOOL},
      {MPI_C_FLOAT_COMPLEX, FLOCC_C64},
      {MPI_C_DOUBLE_COMPLEX, FLOCC_C128},
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    if (known[i].type == type) {
      *dtype = known[i].dtype;
      return true;
    }
  }
  return false;
}

bool find_op(MPI_Op op, flocc_op *found) {
  static const struct {
    MPI_Op op;
    flocc_op found;
  } known[] = {{MPI_SUM, FLOCC_SUM},   {MPI_MAX, FLOCC_MAX},   {MPI_MIN, FLOCC_MIN},
               {MPI_PROD, FLOCC_PROD}, {MPI_BAND, FLOCC_BAND}, {MPI_BOR, FLOCC_BOR},
               {MPI_BXOR, FLOCC_BXOR}, {MPI_LAND, FLOCC_LAND}, {MPI_LOR, FLOCC_LOR},
               {MPI_LXOR, FLOCC_LXOR}};
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    if (known[i].op == op) {
      *found = known[i].found;
      return true;
    }
  }
  return false;
}

/* Sizes alone do not show that a type is plain: an indexed one may reorder its bytes. */
static bool is_plain(MPI_Datatype type, MPI_Count size) {
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  PMPI_Type_get_extent_x(type, &lower, &extent);
  int combiner = 0;
#if MPI_VERSION >= 4 /* the older call refuses a type that was made with large counts */
  MPI_Count parts[4];
  PMPI_Type_get_envelope_c(type, &parts[0], &parts[1], &parts[2], &parts[3], &combiner);
#else
  int parts[3];
  PMPI_Type_get_envelope(type, &parts[0], &parts[1], &parts[2], &combiner);
#endif
  return combiner == MPI_COMBINER_NAMED && lower == 0 && extent == size;
}

size_t measure_type(MPI_Datatype type, bool *plain) {
  flocc_dtype dtype = FLOCC_U8;
  *plain = find_dtype(type, &dtype);
  if (*plain) {
    return flocc_dtype_size(dtype);
  }
  MPI_Count size = 0;
  PMPI_Type_size_x(type, &size);
  *plain = is_plain(type, size);
  return (size_t)size;
}
