! The functions of kiln.h for Fortran 2018. Compile this file with your program, since each compiler has its own format
! for modules. A model and a plan are each a type(c_ptr).
module kiln
  use, intrinsic :: iso_c_binding
  implicit none
  private :: of_f32, of_f64, of_i64, of_i32, described, address

  enum, bind(c)
    enumerator :: KILN_OK = 0, KILN_ERROR
    enumerator :: KILN_NONE = 0, KILN_F32, KILN_F64, KILN_F16, KILN_BF16, KILN_I64, KILN_I32, KILN_U8, KILN_BOOL
    enumerator :: KILN_SGD = 0, KILN_ADAM, KILN_ADAMW
    enumerator :: KILN_MSE = 0, KILN_L1, KILN_CROSS_ENTROPY, KILN_BCE_WITH_LOGITS
    enumerator :: KILN_MAX_RANK = 8
  end enum

  ! kiln_array() is one that is left out.
  type, bind(c) :: kiln_array
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: dtype = KILN_NONE, rank = 0
    integer(c_int64_t) :: shape(KILN_MAX_RANK) = 0, strides(KILN_MAX_RANK) = 0
  end type

  ! kiln_text(port%name) gives the name.
  type, bind(c) :: kiln_port
    type(c_ptr) :: name
    integer(c_int32_t) :: dtype, rank
    integer(c_int64_t) :: shape(KILN_MAX_RANK)
  end type

  ! Describes a scalar, or an array or a section of up to 5 axes, where it lies. x(i, j) is PyTorch's x[i - 1, j - 1].
  ! The variable must be a target, and no expression.
  interface kiln_array_of
    module procedure of_f32, of_f64, of_i64, of_i32
  end interface

  interface
    type(c_ptr) function kiln_c_last_error() bind(c, name='kiln_last_error')
      import
    end function
    integer(c_size_t) function kiln_c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
    integer(c_int) function kiln_set_threads(count) bind(c)
      import
      integer(c_int), value :: count
    end function
    integer(c_int) function kiln_seed(seed) bind(c)
      import
      integer(c_int64_t), value :: seed
    end function
    integer(c_int) function kiln_c_open(path, model) bind(c, name='kiln_open')
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), intent(out) :: model
    end function
    integer(c_int) function kiln_open_memory(bytes, size, model) bind(c)
      import
      type(*), intent(in) :: bytes(*)
      integer(c_size_t), value :: size
      type(c_ptr), intent(out) :: model
    end function
    integer(c_int) function kiln_close(model) bind(c)
      import
      type(c_ptr), value :: model
    end function
    integer(c_int) function kiln_input_count(model, count) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int), intent(out) :: count
    end function
    integer(c_int) function kiln_output_count(model, count) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int), intent(out) :: count
    end function
    integer(c_int) function kiln_input(model, index, port) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int), value :: index
      type(kiln_port), intent(out) :: port
    end function
    integer(c_int) function kiln_output(model, index, port) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int), value :: index
      type(kiln_port), intent(out) :: port
    end function
    integer(c_int) function kiln_run(model, inputs, input_count, outputs, output_count) bind(c)
      import
      type(c_ptr), value :: model
      type(kiln_array), intent(in) :: inputs(*), outputs(*)
      integer(c_int), value :: input_count, output_count
    end function
    integer(c_int) function kiln_output_shapes(model, inputs, input_count, outputs, output_count) bind(c)
      import
      type(c_ptr), value :: model
      type(kiln_array), intent(in) :: inputs(*)
      type(kiln_port), intent(out) :: outputs(*)
      integer(c_int), value :: input_count, output_count
    end function
    integer(c_int) function kiln_input_gradients(model, inputs, input_gradients, &
        input_count, outputs, output_gradients, output_count) bind(c)
      import
      type(c_ptr), value :: model
      type(kiln_array), intent(in) :: inputs(*), input_gradients(*), outputs(*), output_gradients(*)
      integer(c_int), value :: input_count, output_count
    end function
    integer(c_int) function kiln_set_optimizer(model, optimizer, learning_rate, weight_decay) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int), value :: optimizer
      real(c_double), value :: learning_rate, weight_decay
    end function
    integer(c_int) function kiln_set_learning_rate(model, learning_rate) bind(c)
      import
      type(c_ptr), value :: model
      real(c_double), value :: learning_rate
    end function
    integer(c_int) function kiln_train(model, inputs, input_count, loss, target, value) bind(c)
      import
      type(c_ptr), value :: model
      type(kiln_array), intent(in) :: inputs(*), target
      integer(c_int), value :: input_count, loss
      real(c_double), intent(out) :: value
    end function
    integer(c_int) function kiln_forward(model, inputs, input_count, outputs, output_count) bind(c)
      import
      type(c_ptr), value :: model
      type(kiln_array), intent(in) :: inputs(*), outputs(*)
      integer(c_int), value :: input_count, output_count
    end function
    integer(c_int) function kiln_step(model, output_gradients, output_count) bind(c)
      import
      type(c_ptr), value :: model
      type(kiln_array), intent(in) :: output_gradients(*)
      integer(c_int), value :: output_count
    end function
    integer(c_int) function kiln_c_save(model, path) bind(c, name='kiln_save')
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function kiln_c_save_optimizer(model, path) bind(c, name='kiln_save_optimizer')
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function kiln_c_load_optimizer(model, path) bind(c, name='kiln_load_optimizer')
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function kiln_c_load_weights(model, path) bind(c, name='kiln_load_weights')
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function kiln_plan_create(model, inputs, input_count, outputs, output_count, plan) bind(c)
      import
      type(c_ptr), value :: model
      type(kiln_array), intent(in) :: inputs(*), outputs(*)
      integer(c_int), value :: input_count, output_count
      type(c_ptr), intent(out) :: plan
    end function
    integer(c_int) function kiln_plan_run(plan, inputs, input_count, outputs, output_count) bind(c)
      import
      type(c_ptr), value :: plan
      type(kiln_array), intent(in) :: inputs(*), outputs(*)
      integer(c_int), value :: input_count, output_count
    end function
    integer(c_int) function kiln_plan_destroy(plan) bind(c)
      import
      type(c_ptr), value :: plan
    end function
  end interface

contains

  function kiln_text(pointer) result(text)
    type(c_ptr), intent(in) :: pointer
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(pointer, letters, [kiln_c_strlen(pointer)])
    text = transfer(letters, repeat(' ', size(letters)))
  end function

  function kiln_last_error() result(text)
    character(:), allocatable :: text
    text = kiln_text(kiln_c_last_error())
  end function

  integer function kiln_open(path, model)
    character(*), intent(in) :: path
    type(c_ptr), intent(out) :: model
    kiln_open = kiln_c_open(trim(path) // c_null_char, model)
  end function

  integer function kiln_save(model, path)
    type(c_ptr), intent(in) :: model
    character(*), intent(in) :: path
    kiln_save = kiln_c_save(model, trim(path) // c_null_char)
  end function

  integer function kiln_save_optimizer(model, path)
    type(c_ptr), intent(in) :: model
    character(*), intent(in) :: path
    kiln_save_optimizer = kiln_c_save_optimizer(model, trim(path) // c_null_char)
  end function

  integer function kiln_load_optimizer(model, path)
    type(c_ptr), intent(in) :: model
    character(*), intent(in) :: path
    kiln_load_optimizer = kiln_c_load_optimizer(model, trim(path) // c_null_char)
  end function

  integer function kiln_load_weights(model, path)
    type(c_ptr), intent(in) :: model
    character(*), intent(in) :: path
    kiln_load_weights = kiln_c_load_weights(model, trim(path) // c_null_char)
  end function

  type(kiln_array) function of_f32(x)
    real(c_float), target :: x(..)
    of_f32 = described(x, KILN_F32)
  end function

  type(kiln_array) function of_f64(x)
    real(c_double), target :: x(..)
    of_f64 = described(x, KILN_F64)
  end function

  type(kiln_array) function of_i64(x)
    integer(c_int64_t), target :: x(..)
    of_i64 = described(x, KILN_I64)
  end function

  type(kiln_array) function of_i32(x)
    integer(c_int32_t), target :: x(..)
    of_i32 = described(x, KILN_I32)
  end function

  ! The strides follow from the address of the next element along each axis.
  type(kiln_array) function described(x, dtype) result(array)
    class(*), target :: x(..)
    integer(c_int), intent(in) :: dtype
    integer(c_intptr_t) :: first, next(KILN_MAX_RANK)
    integer :: n(KILN_MAX_RANK)

    array%dtype = dtype
    array%rank = rank(x)
    if (rank(x) > 5) then
      array%rank = -1  ! which the call that gets it refuses
      return
    end if
    n(:rank(x)) = shape(x)
    array%shape(:rank(x)) = n(:rank(x))
    if (size(x) == 0) return
    first = 0
    next = 0
    select rank (x)
    rank (0)
      first = address(x)
    rank (1)
      first = address(x(1))
      next(1) = address(x(min(2, n(1))))
    rank (2)
      first = address(x(1, 1))
      next(1) = address(x(min(2, n(1)), 1))
      next(2) = address(x(1, min(2, n(2))))
    rank (3)
      first = address(x(1, 1, 1))
      next(1) = address(x(min(2, n(1)), 1, 1))
      next(2) = address(x(1, min(2, n(2)), 1))
      next(3) = address(x(1, 1, min(2, n(3))))
    rank (4)
      first = address(x(1, 1, 1, 1))
      next(1) = address(x(min(2, n(1)), 1, 1, 1))
      next(2) = address(x(1, min(2, n(2)), 1, 1))
      next(3) = address(x(1, 1, min(2, n(3)), 1))
      next(4) = address(x(1, 1, 1, min(2, n(4))))
    rank (5)
      first = address(x(1, 1, 1, 1, 1))
      next(1) = address(x(min(2, n(1)), 1, 1, 1, 1))
      next(2) = address(x(1, min(2, n(2)), 1, 1, 1))
      next(3) = address(x(1, 1, min(2, n(3)), 1, 1))
      next(4) = address(x(1, 1, 1, min(2, n(4)), 1))
      next(5) = address(x(1, 1, 1, 1, min(2, n(5))))
    end select
    array%data = transfer(first, array%data)
    array%strides(:array%rank) = (next(:array%rank) - first) / (storage_size(x) / 8)
  end function

  integer(c_intptr_t) function address(element)
    type(*), target :: element
    address = transfer(c_loc(element), address)
  end function

end module
