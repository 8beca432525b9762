/* MPI's predefined datatypes and operators in flocc's terms. */
#pragma once

#include <flocc.h>
#include <mpi.h>
#include <stdbool.h>

/* False for one that flocc does not have. */
bool find_dtype(MPI_Datatype type, flocc_dtype *dtype);
bool find_op(MPI_Op op, flocc_op *found);

/* The bytes of one element, and whether elements are just those bytes, in order and back to back.
 */
size_t measure_type(MPI_Datatype type, bool *plain);
