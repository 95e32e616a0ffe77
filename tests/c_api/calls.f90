! Takes the folder of the test's programs.
program calls
  use kiln
  implicit none
  character(4096) :: folder
  type(c_ptr) :: model, plan
  type(kiln_port) :: port
  real(c_double), target :: halo(0:3, 5), forces(2, 3), energy, moved, one = 1
  real(c_float), target :: x(8, 3), y(8, 1), wanted(8, 1), planned(8, 1)
  real(c_double) :: first, last
  integer :: step

  call get_command_argument(1, folder)
  if (kiln_open('missing.pt2', model) /= KILN_ERROR) error stop 'a missing file opens'
  if (index(kiln_last_error(), 'missing.pt2') == 0) error stop 'the error lacks its cause'

  ! The positions are a section with gaps along both axes.
  call works(kiln_open(trim(folder) // '/potential.pt2', model))
  call works(kiln_input(model, 0, port))
  if (kiln_text(port%name) /= 'positions' .or. port%shape(2) /= 3) error stop 'the port is wrong'
  halo = 1d30
  halo(1:2, 1:5:2) = reshape([0.1d0, 0.9d0, 0.5d0, -0.2d0, -0.3d0, 0.4d0], [2, 3])
  call works(kiln_input_gradients(model, [kiln_array_of(halo(1:2, 1:5:2))], [kiln_array_of(forces)], 1, &
                                  [kiln_array_of(energy)], [kiln_array_of(one)], 1))
  halo(2, 3) = halo(2, 3) + 1d-6
  call works(kiln_run(model, [kiln_array_of(halo(1:2, 1:5:2))], 1, [kiln_array_of(moved)], 1))
  if (abs(forces(2, 2)) < 0.01 .or. abs((moved - energy) / 1d-6 - forces(2, 2)) > 1d-4) error stop 'the force is wrong'
  call works(kiln_close(model))

  call works(kiln_open(trim(folder) // '/surrogate.pt2', model))
  x = reshape([(sin(real(step)**2), step=1, 24)], [8, 3])
  wanted(:, 1) = x(:, 1) - 2 * x(:, 3)
  call works(kiln_set_optimizer(model, KILN_ADAM, 0.02d0, 0d0))
  call works(kiln_train(model, [kiln_array_of(x)], 1, KILN_MSE, kiln_array_of(wanted), first))
  do step = 1, 100
    call works(kiln_train(model, [kiln_array_of(x)], 1, KILN_MSE, kiln_array_of(wanted), last))
  end do
  if (last > first / 20) error stop 'it does not learn'

  call works(kiln_run(model, [kiln_array_of(x)], 1, [kiln_array_of(y)], 1))
  call works(kiln_plan_create(model, [kiln_array_of(x)], 1, [kiln_array_of(planned)], 1, plan))
  call works(kiln_plan_run(plan, [kiln_array_of(x)], 1, [kiln_array_of(planned)], 1))
  if (maxval(abs(y - wanted)) > 0.3 .or. maxval(abs(planned - y)) > 1e-5) error stop 'the results are wrong'
  call works(kiln_plan_destroy(plan))
  call works(kiln_close(model))

contains

  subroutine works(status)
    integer, intent(in) :: status
    if (status /= KILN_OK) error stop kiln_last_error()
  end subroutine

end program
